//! The first page of help: the commands by job. clap would list them in one run.

use std::fmt::Write;

const JOBS: [(&str, &str); 7] = [
    ("Start", "init run env status doctor console"),
    ("Agents and their keys", "agent secret leaks budget org"),
    ("Rules", "policy preset host guard tool server peer mode"),
    ("Watch and answer", "approval runs usage audit stats"),
    ("Rules as a file", "export suggest check diff replay apply history rollback"),
    ("Elsewhere", "fleet sidecar mcp-stdio"),
    ("Upkeep", "token ca"),
];

pub fn by_job(command: clap::Command) -> clap::Command {
    let mut list = String::new();
    for (job, names) in JOBS {
        let _ = write!(list, "\n{job}:\n");
        for one in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            let _ = writeln!(list, "  {:10} {}", one.get_name(), one.get_about().unwrap_or_default());
        }
    }
    command
        .help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n{list}\nOptions:\n{{options}}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use std::collections::BTreeSet;

    #[test]
    fn every_command_has_its_job() {
        let command = crate::cli::Cli::command();
        let shown: BTreeSet<_> =
            command.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name()).collect();
        assert_eq!(shown, super::JOBS.iter().flat_map(|(_, names)| names.split(' ')).collect());
        command.debug_assert();
    }
}
