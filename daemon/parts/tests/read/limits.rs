use crate::{line, parts, show, shown};
use toolgate_parts::{Part, What};

fn is_unknown(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part.what, What::Unknown(_)))
}

#[test]
fn what_agents_really_send_is_within_the_limits() {
    let text = "let x = `${y}`; // it's \"quoted\" (and $(not run))\n".repeat(10_000);
    assert_eq!(shown(&line(&format!("cat > a <<'E'\n{text}E\n[[ -f a ]]"))), "cat; write a");
    assert!(!is_unknown(&line(&"cp a b && echo \"done: $x\"\n".repeat(1000))));
    assert!(!is_unknown(&line(&"[[ -f a ]] && echo \"${x:-\"y\"}\" $((1 < 2))\n".repeat(200))));
    let patch = format!("*** Add File: a\n{}", "+some text\n".repeat(20_000));
    let script = format!("await tools.apply_patch({})", serde_json::Value::from(patch));
    assert!(!is_unknown(&parts("exec", script.into()).list));
    let sum = format!("tools.a({}'')", "'line\\n' +\n".repeat(2000));
    assert!(show(&parts("exec", sum.into()).list[0]).starts_with("a \"line"));
}

/// On a test's small stack, with frames that are not optimized.
#[test]
fn a_line_past_a_limit_is_unknown() {
    let nested = |open: &str, close: &str| format!("{}a{}", open.repeat(20_000), close.repeat(20_000));
    for text in [
        "a".repeat(2 << 20),
        "a;".repeat(100_000),
        nested("$(", ")"),
        nested("( ", " )"),
        nested("{ ", "; }"),
        nested("\"${x:-", "}\""),
        nested("if a; then ", "; fi"),
        nested("case a in a) ", ";; esac"),
        nested("f() ", ""),
        nested("sudo ", ""),
        nested("eval ", ""),
        nested("find -exec ", ""),
        nested("sh <<E\n", ""),
        nested("a <<E\n$(", ""),
        nested("{a,", "}"),
        "{a,b}".repeat(40),
        format!("cd {}; {}", "a/".repeat(100_000), "a b;".repeat(5000)),
        format!("{{ {} }} <<E\n#{}\nE", "sh;".repeat(5000), "a".repeat(500_000)),
        format!("[[ a ]]; {}", "a <<E ".repeat(300)),
        format!("[[ a ]]; a <<{}", "E<<".repeat(400)),
        format!("[[ a ]]; {}", "${x/(".repeat(100_000)),
    ] {
        assert!(is_unknown(&line(&text)), "{}", &text[..40]);
    }
}

#[test]
fn a_wide_character_does_not_crash_the_scanner() {
    assert_eq!(line("[[ a ]]; b {\u{10fffd}").iter().map(show).next().as_deref(), Some("b {\u{10fffd}"));
}

#[test]
fn a_script_past_a_limit_is_unknown() {
    let doubled: String = (0..60).map(|n| format!("const a{} = a{n} + a{n};", n + 1)).collect();
    let wrapped: String = (0..5000).map(|n| format!("const a{} = [a{n}];", n + 1)).collect();
    for script in [
        " ".repeat(2 << 20),
        "tools.a();".repeat(300),
        format!("{}1{}", "[".repeat(20_000), "]".repeat(20_000)),
        format!("const {}a{} = 1", "[".repeat(5000), "]".repeat(5000)),
        format!("a{}", ".b()".repeat(5000)),
        format!("const a0 = 'a'; {doubled}"),
        format!("const a0 = 'a'; {wrapped}"),
        format!("const l = [1, 2, 3]; {} 1", "for (const a of l)".repeat(40)),
        "(/[".repeat(100_000),
        "function f() { f() } f()".into(),
    ] {
        assert!(is_unknown(&parts("exec", format!("tools.a(); {script}").into()).list), "{}", &script[..40]);
    }
}
