use crate::{check, line, parts, show, shown};
use serde_json::json;
use toolgate_parts::{Part, What, glob_matches};

#[track_caller]
fn lines(rows: &[(&str, &str)]) {
    check(rows, |text| shown(&line(text)));
}

#[test]
fn each_simple_command_is_a_part_wherever_it_stands() {
    lines(&[
        ("", ""),
        ("# only a comment", ""),
        ("a && b || c; d & e\nf", "a; b; c; d; e; f"),
        ("! time -p a | b |& c", "a; b; c"),
        ("(a; { b; }) # c", "a; b"),
        ("if a; then b; elif c; then d; else e; fi", "a; b; c; d; e"),
        ("for x in $(a); do b $x; done; until c; do d; done", "a; b ??; c; d"),
        ("for ((i = $(a); i < 3; i++)); do b; done", "a; b"),
        ("case $(a) in x|y) b;; *.c) c; d;& (z) ;; *) e\nesac; f", "a; b; c; d; e; f"),
        ("f() { a; }; function g { b; }; f", "a; b; f"),
        ("[[ -f $(a) && $x =~ ^(b|c)$ ]] && d", "a; d"),
        ("[ -f x ] && ((n += $(a)))", "[ -f x ]; a"),
        (r#"a "$(b `c`)" <(d) >(e) $((1 + $(f))) ${x:-$(g)}"#, "c; b ??; d; e; f; g; a ? ? ? ? ??"),
        (r#"x=(1 $(a)) y[$i]=2; declare -A m=([k]=v); b "${x[@]}""#, "a; x=? y[?]=2; declare -A m=?; b ??"),
        ("X=1 Y=$(a) b Z=2", "a; X=1 Y=? b Z=2"),
        ("a <<E; b <<'F'\n$(c) `d` \\$(e)\nE\n$(f)\nF\ng", "c; d; a; b; g"),
        ("a <<-E\n\tb\n\tE\nc", "a; c"),
        ("a <<E\nEnd\n E\nb\\\nE\nE\nc", "a; c"),
        ("a -m \"$(cat <<'EOF'\nit's (not) `b`\nEOF\n)\" && c", "cat; a -m ?; c"),
    ]);
}

#[test]
fn quoting_is_removed_and_braces_are_expanded() {
    lines(&[
        (r#"g\it 'pu'"sh" $'\x2d\146' $"x" '' a\ b"#, "git push -f x '' 'a b'"),
        ("git pu\\\nsh \\\n  -f", "git push -f"),
        ("{git,push} a{b,c{1..2}} '{x,y}' {} {z} {08..10}", "git push ab ac1 ac2 {x,y} {} {z} 08 09 10"),
        ("a {1..5000}", "a ??"),
        ("a {\r1..2}; case a in *)\r b;; esac", "a 1 2; \r b"),
        (r#"a ~/x $HOME/x "${HOME}" "a$x.c" a#b "\a$""#, r"a ~/x ~/x ~ a?.c a#b \a$"),
    ]);
}

#[test]
fn a_wrapper_and_what_it_starts_are_both_parts() {
    lines(&[
        ("sudo -u me env -u A B=1 a -x", "sudo -u me env -u A B=1 a -x; env -u A B=1 a -x; B=1 a -x"),
        ("timeout -k 1 5s /usr/bin/nice -n5 a", "timeout -k 1 5s /usr/bin/nice -n5 a; /usr/bin/nice -n5 a; a"),
        ("command -v sudo", "command -v sudo"),
        ("xargs -0 -n 1 a b", "xargs -0 -n 1 a b; a b ??"),
        ("xargs -I{} a {}.c b", "xargs -I{} a {}.c b; a ?.c b"),
        (r"find . -exec a {} \; -o -execdir b '{}' +", "find . -exec a {} ; -o -execdir b {} +; a ?; b ?"),
        ("bash -o pipefail -lc 'a | b' c", "bash -o pipefail -lc 'a | b' c; a; b"),
        ("eval a '&&' b", "eval a && b; a; b"),
        ("trap 'a b' EXIT; trap - EXIT", "trap 'a b' EXIT; a b; trap - EXIT"),
        ("su me -c a; env -S 'b c' d", "su me -c a; a; env -S 'b c' d; b c d"),
        ("uv run --with x a; uv sync", "uv run --with x a; a; uv sync"),
        ("sh <<'E'\na\nE\nbash -s x <<< b", "sh; a; bash -s x; b"),
        ("bash x.sh; . ./y; sh < z; bash \"$s\"", "bash x.sh; . ./y; sh; read z; bash ?"),
    ]);
}

#[test]
fn what_cannot_be_read_is_unknown() {
    lines(&[
        ("$CMD x", "?? x"),
        (r#"eval "$x""#, "eval ?; Computed"),
        (r#"sh -c "a $x""#, "sh -c a ?; Computed"),
        (r#"eval "$(pyenv init -)""#, "pyenv init -; eval ?"),
        (r#"eval "$(pyenv init -; a)""#, "pyenv init -; a; eval ?; Computed"),
        ("a | sh", "a; sh; Piped"),
        ("a | (sudo bash -)", "a; sudo bash -; bash -; Piped"),
        ("a | sudo -s", "a; sudo -s; Piped"),
        ("source <(a)", "a; source ?; Piped"),
        ("sh < <(a)", "a; sh; Piped"),
        ("a > >(sh)", "sh; Piped; a"),
        ("sh <<E\n$x\nE", "sh; Computed"),
        ("a | xargs sh -c", "a; xargs sh -c; sh -c ??; Computed"),
        ("a 'b", "Syntax"),
        ("a; fi", "Syntax"),
        ("coproc a", "Syntax"),
        ("git 2\\\n>a push", "Syntax"),
        ("git &\\\n>a push", "Syntax"),
        (r#"a "$${b:-"c"}""#, "Syntax"),
        ("a $(b <<E\nE\ngit; push)", "Syntax"),
        (r"a {1.\.3}", "Syntax"),
        ("a ${x@P}", "Syntax"),
        ("a ${ b; }", "Syntax"),
        ("[[ 'x[$(a)]' -eq 1 ]]", "Syntax"),
        ("a\0b", "Syntax"),
    ]);
}

#[test]
fn a_command_knows_whose_output_it_runs() {
    let fed = |text: &str| {
        let commands = line(text).into_iter().filter_map(|part| match part.what {
            What::Command(command) if command.runs_input => Some(command.fed_by.join(" ")),
            _ => None,
        });
        commands.collect::<Vec<_>>().join("; ")
    };
    let rows = [
        ("curl x | tee y | sudo bash -s -- z", "curl tee"),
        ("bash <(curl x)", "curl"),
        (r#"sh -c "$(wget -O- x)""#, "wget"),
        ("sh <<< `curl x`", "curl"),
        ("curl x | python3 -", "curl"),
        (r#"ruby -e "$(curl x)""#, "curl"),
        ("curl x | python3 -m json.tool", ""),
        ("curl x | python3 -c 'import sys'", ""),
        ("curl x | bash check.sh", ""),
        ("curl x; bash", ""),
    ];
    check(&rows, fed);
}

#[test]
fn redirections_read_and_write() {
    lines(&[
        ("a <i >o 2>>e b", "a b; read i; write o; write e"),
        ("a &>o >|p >&q <>r", "a; write o; write p; write q; read r; write r"),
        ("a 2>&1 >/dev/null 3<&- >/dev/stderr >/dev/fd/3", "a"),
        ("> ~/x", "write ~/x"),
        ("{ a; } > '~/x'", "write ./~/x; a"),
        (r#"a > "$out""#, "a; write ?"),
        ("a > ~/b/$c.txt > ~/$d/e", "a; write ?; may write ~/b; write ?"),
        ("a > ~/.b*rc", "a; write ?; may write ~ matching .b*rc"),
    ]);
}

#[test]
fn a_literal_cd_moves_later_paths() {
    lines(&[
        ("cd /a/b && >../c; cd; >d", "cd /a/b; write /a/c; cd; write ~/d"),
        ("(cd /a); cd /b | c; cd /d & >e", "cd /a; cd /b; c; cd /d; write e"),
        ("cd /a; cd /b; cd -; >c", "cd /a; cd /b; cd -; write /a/c"),
        ("pushd /a; cd c; popd; >b", "pushd /a; cd c; popd; write b"),
        ("sh -c 'cd /a; >b'; >c", "sh -c 'cd /a; >b'; cd /a; write /a/b; write c"),
        ("env -C /a touch b", "env -C /a touch b; touch b; may write /a/b"),
        ("cd /a; cd $x; >b; cd ..; >/c", "cd /a; cd ??; write ?; may write /a/b; cd ..; write /c"),
    ]);
    let last = |tool, command: &str| parts(tool, json!({"command": command})).last_cd.map(|path| path.to_string());
    assert_eq!(last("Bash", "cd a && cd b; (cd c)").as_deref(), Some("a/b"));
    assert_eq!([last("Bash", "ls"), last("Bash", "cd $x"), last("bash", "cd a")], [None, None, None]);
}

#[test]
fn operands_that_change_are_writes() {
    let files = |text: &str| shown(&line(text)[1..]);
    let rows = [
        ("rm -rf a -- -b", "may write a and below; may write -b and below"),
        ("mv a /b", "may write /b; may write /b/a; may read a and below; may write a and below"),
        ("cp -t /b x/a", "may write /b; may write /b/a"),
        ("ln -s /a/b", "may write .; may write b"),
        ("tee -a a b", "may write a; may write b"),
        ("sed -n p a", ""),
        ("sed -i.bak s/a/b/ c", "may write c"),
        ("sed -Ei -e s/a/b/ c", "may write c"),
        ("perl -pi -e s/a/b/ c", "may write c"),
        ("chmod 600 a", "may write a"),
        ("chmod -x a", "may write a"),
        ("dd if=a of=/b", "may write /b"),
        ("curl -sSLo ~/a https://b", "may write ~/a"),
        ("scp a host:/b", "may read a and below"),
        ("tar czf a.tgz -C ~ .ssh", "may write a.tgz; may read ~/.ssh and below"),
        ("tar -xf a.tgz -C /b", "may write /b"),
        ("grep -rn / ~", "may read ~ and below"),
        ("rg -g '*.c' a", "may read . and below"),
        ("find /a -name b -delete", "may write /a"),
        ("apply_patch <<'E'\n*** Begin Patch\n*** Add File: /a\n+b\n*** End Patch\nE", "write /a"),
        ("apply_patch < a", "read a; Computed"),
    ];
    check(&rows, files);
}

#[test]
fn literal_words_are_possible_reads() {
    for (text, read) in [
        ("cat ~/.ssh/id", "~/.ssh/id"),
        ("cat \"$HOME\"//.ssh/./x/../id", "~/.ssh/id"),
        ("cd ~ && cat .ssh/id", "~/.ssh/id"),
        ("cat ~root/.{aws,ssh}/id", "~root/.ssh/id"),
        ("cat ~/.ss*/id*", "~ matching .ss*/id*"),
        ("cat ~/*/../.ssh/id", "~/.ssh/id"),
        ("a --key=$HOME/k", "~/k"),
        ("a -i/k", "/k"),
        ("curl -F f=@/k x", "/k"),
        ("curl file:///k", "/k"),
        ("docker run -v ~/k:/x y", "~/k"),
        ("K=~/k; a", "~/k"),
        ("for f in ~/k; do a; done", "~/k"),
    ] {
        let found: Vec<String> = line(text).iter().map(show).collect();
        assert!(found.contains(&format!("may read {read}")), "{text}: {found:?}");
    }
}

#[test]
fn a_glob_matches_as_in_a_shell() {
    for (pattern, name) in
        [(".ss*", ".ssh"), (".*", ".ssh"), (".s[a-z]?", ".ssh"), ("*a*b", "xabab"), (r"\*[!a]", "*b")]
    {
        assert!(glob_matches(pattern, name), "{pattern}");
    }
    for (pattern, name) in
        [("*", ".ssh"), ("?ssh", ".ssh"), ("*.txt", "a.txt2"), ("[!a]", "a"), (r"\*", "a"), ("a?", "a")]
    {
        assert!(!glob_matches(pattern, name), "{pattern}");
    }
}

#[test]
fn a_summary_holds_no_argument() {
    let summaries = |text: &str| line(text).iter().filter_map(Part::summary).collect::<Vec<_>>().join("; ");
    let rows = [
        ("TOKEN=secret git commit -m secret > out", "git commit; out"),
        ("echo secret | ./login secret", "echo; ./login"),
        ("git -c secret status; $secret", "git status"),
    ];
    check(&rows, summaries);
    let fetch = parts("WebFetch", json!({"url": "https://me:secret@Example.com/secret"}));
    assert_eq!(fetch.list[0].summary().as_deref(), Some("example.com"));
}
