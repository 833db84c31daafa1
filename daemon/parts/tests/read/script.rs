use crate::{check, parts, shown};

#[track_caller]
fn scripts(rows: &[(&str, &str)]) {
    check(rows, |script| shown(&parts("exec", script.into()).list));
}

#[test]
fn calls_are_found_with_what_literals_and_constants_give() {
    scripts(&[
        (
            "// @exec: {\"yield_time_ms\": 1}\nconst r = await tools.a({cmd: 'b\\n\\u00e9é', \"n\": 10_000, t: true}); text(r.output);",
            r#"a {"cmd":"b\néé","n":10000,"t":true}"#,
        ),
        ("await Promise.all([tools.a(), tools['b']({n: -1})])", r#"a {}; b {"n":-1}"#),
        ("const d = '/w', cmd = `ls ${d}/` + 'x'; await tools.a({cmd})", r#"a {"cmd":"ls /w/x"}"#),
        ("const p = ['a', 'b',].join('\\n'); text(await tools.apply_patch(p))", r#"apply_patch "a\nb""#),
        (r"tools.a(String.raw`b\n${1}`)", r#"a "b\\n1""#),
        ("tools.a(`b ${JSON.stringify('c d')}`.trim())", r#"a "b \"c d\"""#),
        ("const o = {w: 1}; tools.a({...o, c: o.w})", r#"a {"w":1,"c":1}"#),
        ("const out = []; for (const c of ['x', 'y']) out.push(await tools.a(c))", r#"a "x"; a "y""#),
        (
            "const jobs = [['n', 'x'], ['m', 'y']]; const out = {};
             await Promise.all(jobs.map(async ([name, cmd]) => { out[name] = await tools.a(cmd) }))",
            r#"a "x"; a "y""#,
        ),
        ("[{c: 'x'}].forEach(({c}) => tools.a(c))", r#"a "x""#),
        ("if (0) { try { `${tools.a()}` } catch (e) { tools.b(tools.c()) } }", "a {}; c {}; b ?"),
        ("function f(x = tools.a()) { return tools.b() } f()", "a {}; b {}"),
        (
            "const w = 'x', run = (c, n = 1) => tools.a([c, w]); { const w = 'y'; run('z', 2); [w].map(run) }",
            r#"a ["z","x"]; a ["y","x"]"#,
        ),
        ("for (const [k, c] of Object.entries({x: 'y'})) tools.a(k + c)", r#"a "xy""#),
        ("const l = ['x'], out = await Promise.all(l.map(c => tools.a(c))); out.sort()", r#"a "x""#),
        ("text('tools.a()') // tools.b()", ""),
        ("text(ALL_TOOLS.filter(t => /x/.test(t.name)))", ""),
        ("// x\u{2028}tools.a()", "a {}"),
        ("import os\nprint(os.getcwd())", ""),
    ]);
}

#[test]
fn what_a_script_computes_or_may_change_is_unknown() {
    scripts(&[
        ("const r = await tools.a(); tools.b({cmd: `c ${r.output}`, d: 1})", r#"a {}; b {"cmd":?,"d":1}"#),
        ("tools.a({cmd: 'b', ...more})", "a ?"),
        ("tools.a({cmd: 'b', [key]: 'c'})", "a ?"),
        ("tools.a({get cmd() { return 'b' }})", "a ?"),
        ("let c = 'b'; for (;;) { tools.a(c); c = 'd' }", "a ?"),
        ("let c = 'b'; [c] = ['d']; tools.a(c)", "a ?"),
        ("const c = 'b'; (c => tools.a(c))('d')", "a ?"),
        ("const c = 'b'; { f = () => tools.a(c); const c = g() }", "a ?"),
        ("const c = 'b'; function f() { tools.a(c); var c = 'd' } f()", "a ?"),
        ("const o = {c: 'b'}, p = o; p.c = 'd'; tools.a(o)", "a ?"),
        ("const o = {c: 'b'}; Object.assign(o, p); tools.a(o)", "a ?"),
        ("const {assign} = Object, o = {c: 'b'}; assign(o, p); tools.a(o)", "Tools; a {\"c\":\"b\"}"),
        ("const l = ['b']; l.push('d'); l.map(c => tools.a(c))", "a ?"),
        ("const l = []; l.push('d'); l.map(c => tools.a(c))", "a ?"),
        ("const l = [[]]; l[0].push('d'); tools.a(l)", "a ?"),
        ("const run = c => tools.a(c); setTimeout(run, 0, 'b')", "a ?"),
        ("const run = (b, c) => tools.a(c); run(...l, 'd')", "a ?"),
        ("const run = c => tools.a(c); for (run of [run]) run('b')", r#"a ?; a "b""#),
        ("const l = [, 'b']; tools.a(l[0])", "a ?"),
    ]);
}

#[test]
fn any_other_use_of_tools_is_unknown() {
    scripts(&[
        ("tools[name]({})", "Tools"),
        ("const t = tools; t.a()", "Tools"),
        ("const {a} = tools", "Tools"),
        ("f({tools})", "Tools"),
        ("tools.a.call(null, 1)", "Tools"),
        ("globalThis['to' + 'ols'].a()", "Tools"),
        ("eval('to' + 'ols.a()')", "Tools"),
        ("text.constructor('return to' + 'ols')()", "Tools"),
        (r"\u0074ools.a()", "Tools"),
        ("await\u{a0}tools.a()", "Tools"),
        ("tools.a(", "Syntax"),
    ]);
}
