//! Checks of the daemon itself: its socket, its port, its audit trail and its CA.

use super::{Finding, PATIENCE, probe};
use crate::{
    client::{Context, Refused, Route},
    launch::variables,
    terminal::output::{time, unread_api},
};
use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use std::fs;
use toolgate_api::{CaInfo, Status};

const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
const READ_THE_LOG: &str = "Read the daemon's log: `journalctl -u toolgated`.";

pub async fn status(cx: &Context) -> Result<Status, Finding> {
    let Ok(answer) = tokio::time::timeout(PATIENCE, cx.client.get(&Route::api("status"))).await else {
        return Err(Finding::failed("socket", "the daemon does not answer", READ_THE_LOG));
    };
    answer.map_err(|error| {
        let text = format!("{error:#}");
        let fallback = if error.is::<Refused>() { "Run doctor with sudo." } else { READ_THE_LOG };
        // The client's errors have their advice on a second line.
        let (cause, fix) = text.split_once('\n').unwrap_or((&text, fallback));
        Finding::failed("socket", cause, fix)
    })
}

pub async fn examine(cx: &Context, status: &Status) -> Result<Vec<Finding>> {
    let ca: CaInfo = cx.client.get(&Route::api("ca")).await?;
    let address = variables::proxy_address(status)?;
    let proxy = match probe::ask_proxy(address).await {
        Ok(()) => Finding::ok("proxy", format!("answers at {address}")),
        Err(error) => Finding::failed(
            "proxy",
            format!("no answer at {address}: {error:#}"),
            "Run agents in the daemon's network namespace, and check the firewall and [proxy] listen.",
        ),
    };
    let audit = match &status.audit_error {
        None => Finding::ok("audit", "the trail is being written"),
        Some(error) => Finding::failed("audit", error, format!("Free space in {}. {READ_THE_LOG}", status.state_dir)),
    };
    let mut findings = vec![socket(cx, status), proxy, audit, expiry(&ca, Timestamp::now()), bundle(&ca)];
    findings.push(tools(cx).await);
    let fix = "If it is a model, have the agent use an API that Toolgate reads, or deny the host with `host add`.";
    findings.extend(status.unread_apis.iter().map(|api| Finding::warning("unread API", unread_api(api), fix)));
    Ok(findings)
}

/// A shell that nothing maps is out of the reach of every rule on commands.
async fn tools(cx: &Context) -> Finding {
    match cx.client.get::<Vec<String>>(&cx.org_route("unmapped-tools")).await {
        Ok(names) if names.is_empty() => Finding::ok("tools", "no tool that nothing maps was called with a command"),
        Ok(names) => Finding::warning(
            "tools",
            format!("called with a command, which no rule on local:shell sees: {}", names.join(", ")),
            format!("For each that is a shell, run `{} tool add NAME --kind shell --field command`.", cx.ctl()),
        ),
        Err(error) => {
            Finding::warning("tools", format!("not checked: {error:#}"), "Run doctor as an admin of the org.")
        }
    }
}

fn socket(cx: &Context, status: &Status) -> Finding {
    let (ours, theirs) = (env!("CARGO_PKG_VERSION"), &status.version);
    if ours != theirs {
        let detail = format!("the daemon is {theirs} and toolgatectl is {ours}");
        return Finding::warning("socket", detail, "Install one version, then `systemctl restart toolgated`.");
    }
    Finding::ok("socket", format!("toolgated {theirs} answers at {}", cx.client.socket().display()))
}

fn expiry(ca: &CaInfo, now: Timestamp) -> Finding {
    let (from, until) = (ca.signing.not_before, ca.signing.not_after);
    let renew = |flags| match ca.external {
        true => "Renew [ca] cert_file, and restart the daemon.".into(),
        false => format!("Run `toolgatectl ca rotate{flags}`, and restart the agents."),
    };
    if now < from {
        Finding::failed("ca", format!("is not valid before {}", time(from)), "Set this host's clock.")
    } else if until <= now {
        Finding::failed("ca", format!("expired at {}", time(until)), renew(" --overlap 0s"))
    } else if until.duration_since(now) < EXPIRY_NOTICE && ca.next_signs_at.is_none_or(|next| next > until) {
        Finding::warning("ca", format!("expires at {}", time(until)), renew(""))
    } else {
        Finding::ok("ca", format!("valid until {}", time(until)))
    }
}

fn bundle(ca: &CaInfo) -> Finding {
    let read = |file| fs::read_to_string(file).map_err(|error| format!("cannot read {file}: {error}"));
    let rewrite = "Restart the daemon, which writes it again, and let agents' users enter each folder above it.";
    match read(&ca.ca_file).and_then(|ours| Ok((ours, read(&ca.bundle_file)?))) {
        Err(detail) => Finding::failed("bundle", detail, rewrite),
        Ok((ours, all)) if ours.trim().is_empty() || !all.contains(&ours) => {
            Finding::failed("bundle", format!("{} lacks the CA", ca.bundle_file), rewrite)
        }
        Ok((ours, all)) if ours == all => Finding::warning(
            "bundle",
            "has no system roots, so no tunnelled host will verify",
            "Install ca-certificates, and restart the daemon.",
        ),
        Ok(_) => Finding::ok("bundle", format!("{} has the CA and the system's roots", ca.bundle_file)),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Grade, *};
    use toolgate_api::CertificateInfo;

    #[test]
    fn a_ca_is_graded_by_the_time_it_has_left() {
        let day = |number: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * number);
        let (subject, fingerprint, ca_file, bundle_file) = Default::default();
        let signing = CertificateInfo { subject, fingerprint, not_before: day(10), not_after: day(100) };
        let mut ca = CaInfo { signing, next: None, next_signs_at: None, external: false, ca_file, bundle_file };
        for (today, grade) in [(9, Grade::Failed), (70, Grade::Ok), (71, Grade::Warning), (100, Grade::Failed)] {
            assert!(expiry(&ca, day(today)).status == grade, "day {today}");
        }
        ca.next_signs_at = Some(day(90));
        assert!(expiry(&ca, day(80)).status == Grade::Ok);
    }
}
