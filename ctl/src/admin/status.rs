//! `status`.

use crate::{
    client::{Context, Route},
    terminal::output::{fields, time, unread_api},
};
use anyhow::Result;
use toolgate_api::{ChangedServer, Mode, Status};

pub async fn run(cx: &Context) -> Result<()> {
    cx.out.show(&cx.client.get(&Route::api("status")).await?, |status: &Status| {
        let daemon = format!("{}, pid {}, up since {}", status.version, status.pid, time(status.started_at));
        let mut lines = vec![("Daemon", daemon)];
        lines.extend(status.modes.iter().map(|(org, mode)| ("Mode", describe_mode(org, *mode))));
        lines.extend([
            ("Guard", if status.guard_enabled { "on" } else { "OFF" }.into()),
            ("Anonymous callers", if status.anonymous { "served" } else { "refused" }.into()),
            ("Waiting for approval", status.pending_approvals.to_string()),
            ("Audit trail", status.audit_error.as_ref().map_or("ok".into(), |error| format!("FAILING: {error}"))),
            ("Revision", status.revision.to_string()),
            ("Proxy", status.proxy.clone()),
            ("Console", format!("http://{}", status.console)),
            ("Metrics", format!("http://{}/metrics", status.metrics)),
            ("CA", status.ca_file.clone()),
            ("CA bundle", status.bundle_file.clone()),
            ("Config", status.config_file.clone().unwrap_or("none (defaults)".into())),
            ("State", status.state_dir.clone()),
            ("Socket", cx.client.socket().display().to_string()),
        ]);
        if status.unstored_stops > 0 {
            let stops = status.unstored_stops;
            lines.push((
                "Not stored",
                format!("{stops} freezes or ended tokens, which a restart would undo. Is the disk full?"),
            ));
        }
        lines.extend(status.changed_servers.iter().map(|ChangedServer { org, server, tools }| {
            (
                "Changed tools",
                format!("{tools} of {server} in org {org} are hidden; see `toolgatectl server tools {server}`"),
            )
        }));
        lines.extend(status.fleet.iter().map(|it| {
            let state = it.problem.as_ref().map_or("in touch".into(), |cause| format!("CUT OFF: {cause}"));
            ("Fleet", format!("{} in group {} at {}, {state}", it.name, it.group, it.url))
        }));
        lines.extend(status.unread_apis.iter().map(|api| ("Unread API", unread_api(api))));
        fields(lines)
    })
}

pub fn describe_mode(org: &str, mode: Mode) -> String {
    match mode {
        Mode::Enforce => format!("enforce in org {org}"),
        Mode::Monitor => format!("monitor in org {org}: tool and host rules REFUSE NOTHING, and only record"),
    }
}
