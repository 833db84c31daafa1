//! The end-to-end tests that need root. Without it they are reported as ignored.
//!
//! They have their own harness because Rust's decides at build time what to ignore, and one build may be run by
//! several users.
#![cfg(test)]

mod full_disk;
mod mounts;
mod users;

use libtest_mimic::{Arguments, Trial};
use std::process::{Command, ExitCode};

/// What a test needs, and whether this process has it.
struct Need {
    name: &'static str,
    is_met: bool,
}

impl Need {
    fn trial<F: Future<Output = ()> + 'static>(&self, name: &str, test: fn() -> F) -> Trial {
        let run = move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(test());
            Ok(())
        };
        Trial::test(name, run).with_kind(self.name).with_ignored_flag(!self.is_met)
    }
}

macro_rules! trials {
    ($($need:ident: $test:path,)*) => { vec![$($need.trial(stringify!($test), $test)),*] };
}

fn main() -> ExitCode {
    let root = Need { name: "needs root", is_met: nix::unistd::geteuid().is_root() };
    // Root in a container often may not.
    let may_mount = Command::new("unshare").args(["--mount", "true"]).output().is_ok_and(|run| run.status.success());
    let mount = Need { name: "needs root and mounts", is_met: root.is_met && may_mount };
    let has_bubblewrap = Command::new("bwrap").arg("--version").output().is_ok();
    let sandbox = Need { name: "needs root and bubblewrap", is_met: mount.is_met && has_bubblewrap };
    let trials = trials![
        root: users::a_uid_names_its_agent_and_takes_no_other_agents_token,
        root: users::another_user_is_known_by_its_own_uid,
        root: users::run_does_not_warn_of_a_user_who_cannot_administer,
        root: users::the_daemons_own_unprivileged_user_is_confined_too,
        sandbox: users::an_agents_own_sandbox_runs_as_a_user_and_root_is_told_so,
        mount: mounts::the_socket_admits_by_user_and_group,
        mount: mounts::lookups_that_hang_hold_up_only_their_own_agent,
        mount: full_disk::a_change_is_refused_and_the_old_rules_stay,
        mount: full_disk::a_start_that_fails_loses_nothing,
        mount: full_disk::a_change_is_acknowledged_only_once_it_is_recorded,
        mount: full_disk::records_of_what_ran_go_before_refusals,
        mount: full_disk::a_freeze_and_the_end_of_a_token_hold_at_once_and_are_stored_later,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
