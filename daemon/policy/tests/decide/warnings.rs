use crate::{hosts::host_file, *};
use toolgate_policy::presets;

/// About the last rule.
fn warnings(rules: &[&str]) -> String {
    book(rules).warnings_about(file(rules).policies.last().unwrap()).join("\n")
}

#[test]
fn a_rule_that_another_overrides_for_its_very_name_is_told_so() {
    for rules in [
        ["deny wipe", "allow wipe"],
        ["allow wipe_*; priority 1", "deny wipe_*"],
        ["deny mcp:gh.test:delete", "allow mcp:github:delete"],
        ["allow wipe", "allow wipe; limit 1/min"],
        ["deny Bash; priority 1", "allow Bash; command ls"],
        ["deny local:shell", "ask local:shell; command ls"],
        ["deny pay", "ask pay; where n > 1"],
        ["ask local:shell; command git push", "allow local:shell; command git push origin"],
        ["deny local:write; path /**; path !$WORKSPACE/**", "allow local:write; path /data/**"],
    ] {
        let said = warnings(&rules);
        assert!(said.contains("the rule 'r0'"), "{rules:?}: {said}");
    }
}

#[test]
fn sound_rules_and_the_presets_raise_no_warning() {
    for rules in [
        ["deny wipe", "deny wipe"],
        ["deny wipe_all", "allow wipe_*"],
        ["deny *", "allow local:shell; command ls"],
        ["deny wipe", "allow wipe; enabled false"],
        ["deny local:shell; command git push", "allow local:shell; command git"],
        ["ask local:shell; command git push", "allow local:shell; command git push origin; priority 50"],
    ] {
        assert_eq!(warnings(&rules), "", "{rules:?}");
    }
    for preset in presets() {
        let rules = RulesFile { policies: preset.policies, ..RulesFile::default() };
        assert_eq!(Rulebook::compile(&rules).unwrap().warnings_in(&rules, |_, _| true), [""; 0]);
    }
}

#[test]
fn a_condition_on_a_tool_that_nothing_maps_is_told_so() {
    assert!(warnings(&["deny mcp:github:run; command rm"]).contains("tool add mcp:github:run"));
    assert!(warnings(&["deny local:exec"]).contains("local:shell"));
}

#[test]
fn a_host_rule_that_is_overridden_or_ends_a_tunnel_is_told_so() {
    for (rules, expected) in [
        (["deny a.test", "allow a.test"], Some("'r0' (deny) overrides")),
        (["deny * POST", "allow a.test POST /a/**"], Some("'r0' (deny) overrides")),
        (["deny * DELETE", "tunnel a.test"], Some("'r0' must read")),
        (["deny *", "allow a.test GET"], None),
    ] {
        let file = host_file(&rules);
        let said = Rulebook::compile(&file).unwrap().warning_about_host(&file.hosts[1]);
        assert!(
            said.is_some() == expected.is_some() && said.iter().zip(expected).all(|(a, b)| a.contains(b)),
            "{said:?}"
        );
    }
}
