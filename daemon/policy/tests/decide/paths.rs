use crate::*;
use toolgate_policy::Doubt;

const KEYS: &str = "deny local:read; path ~/.ssh/**; path **/*.{pem,key}";
const STAY_IN: &str = "deny local:write; path /**; path !$WORKSPACE/**; path !/tmp/**; path !~/notes/**";

#[test]
fn a_path_is_resolved_before_it_is_matched() {
    assert_lines(
        &[KEYS],
        r#"deny  cat ~/.ssh/id
           deny  cat "$HOME"/x/../.ssh/./id
           deny  ls /var/lib/bot//.ssh
           deny  cd ~ && cat .ssh/id
           deny  cat ../../var/lib/bot/.ssh/id
           deny  wc < ~/.ssh/id
           deny  cat ~/.ssh/*
           deny  cat ~/.ss*/id*
           deny  grep -r x /h*
           deny  cat /home/alice/.ssh/id
           deny  cat ~root/.ssh/id
           deny  cat certs/a.pem
           deny? eval "$x"
           allow cat .ssh/id ~/.sshx ~/*.txt
           allow cat "$FILE" *
           allow echo x > ~/.ssh/id"#,
    );
    assert_lines(
        &[STAY_IN],
        r#"allow touch ok sub/x /tmp/y ~/notes/a && rm -rf build /tmp/z/* > log 2> /dev/null
           allow cat /etc/hosts > "$OUT"
           deny  echo x > ../x
           deny  touch /src/app2/x
           deny  cd /etc && tee passwd
           deny  cp a /tmp/../etc/a
           deny  touch /home/alice/notes/a
           deny  rm -r ~"#,
    );
}

#[test]
fn a_search_from_outside_the_workspace_meets_the_rules_below_it() {
    let grep = |rules: &[&str], path| outcome(&judge(&book(rules), "Grep", json!({ "pattern": "x", "path": path })));
    let keys = ["deny local:read; path ~/.ssh/**; path $WORKSPACE/.env"];
    assert_eq!(["~", "/", "/home", "/var/lib", "/src"].map(|path| grep(&keys, path)), ["deny"; 5]);
    assert_eq!([".", "/src/app", "~/docs", "/usr"].map(|path| grep(&keys, path)), ["allow"; 4]);
    let listed = ["deny *", "allow local:read; path /**; path !~/.ssh/**"];
    assert_eq!(["~", "/usr"].map(|path| grep(&listed, path)), ["deny", "allow"]);
    assert_eq!(judge(&book(&keys), "Glob", json!({ "pattern": "*", "path": "~" })).action, Action::Allow);
    assert_lines(&["deny local:write; path **/.git/hooks/**"], "allow rm -r /tmp/x \n deny rm /tmp/x/.git/hooks/a");
}

#[test]
fn with_no_workspace_or_home_only_what_they_could_decide_is_unknown() {
    let book = book(&[KEYS, STAY_IN]);
    let doubt_in = |workspace, line: &str| {
        let agent = Actor { id: "bot", labels: &[], workplace: Workplace { workspace, ..Workplace::default() } };
        let ruling = book.judge(&agent, &call(&model("Bash"), &json!({ "command": line })));
        (ruling.action == Action::Deny).then_some(ruling.doubt)
    };
    for line in ["git status && cat README.md /etc/hosts", "touch /tmp/x ~/notes/a"] {
        assert_eq!(doubt_in(None, line), None, "{line}");
    }
    for line in ["touch ok", "touch /src/app/ok", "cat .ssh/id"] {
        assert!(matches!(doubt_in(None, line), Some(Some(Doubt::Workspace | Doubt::Home))), "{line}");
    }
    assert_eq!(["cat ~/.ssh/id", "cat /root/.ssh/id"].map(|line| doubt_in(None, line)), [Some(None); 2]);
    assert_eq!(doubt_in(Some("/src/app"), "cat /var/lib/bot/.ssh/id"), Some(Some(Doubt::Home)));
    assert!(Doubt::Workspace.advice().contains("agent set ID --workspace DIR"));
}

#[test]
fn refusals_also_try_a_relative_path_from_the_last_cd() {
    let book = book(&["deny local:write; path $WORKSPACE/.git/hooks/**"]);
    let from = |last_cd, line: &str| {
        let agent = Actor { workplace: Workplace { last_cd, ..BOT.workplace }, ..BOT };
        let ruling = book.judge(&agent, &call(&model("Bash"), &json!({ "command": line })));
        (ruling.action, ruling.last_cd)
    };
    assert_eq!(from(None, "cd .git"), (Action::Allow, Some("/src/app/.git".into())));
    assert_eq!(from(Some("/src/app/.git"), "cd hooks").1.unwrap(), "/src/app/.git/hooks");
    assert_eq!(from(Some("/src/app/.git"), "cd /etc").1.unwrap(), "/src/app");
    assert_eq!(from(None, "touch hooks/x"), (Action::Allow, None));
    for line in ["touch hooks/x", "touch .git/hooks/x"] {
        assert_eq!(from(Some("/src/app/.git"), line).0, Action::Deny, "{line}");
    }
}

#[test]
fn an_operand_needs_no_allow_and_a_redirection_does() {
    let rules = ["deny *", "allow local:shell; command cat; command rm", "allow local:write; path $WORKSPACE/**", KEYS];
    assert_lines(&rules, "allow cat /etc/hosts > a \n allow rm /a \n deny cat > /a \n deny cat < a \n deny cat a.key");
    assert_lines(&["deny local:write"], "allow rm a \n deny echo > a");
    assert_lines(&[STAY_IN, "allow local:write; path /data/**; priority 50"], "allow cp a /data/b \n deny cp a /b");
}

#[test]
fn a_command_and_a_path_hold_together() {
    let rules = ["deny local:shell; command rm; path /data/**"];
    assert_lines(&rules, "deny rm -f /data/a \n allow cat /data/a; rm b \n allow rm b; cat /data/a");
}
