//! `ca`.

use crate::{
    client::{Context, Route},
    terminal::{
        output::{fields, or_dash, time},
        values,
    },
};
use anyhow::Result;
use std::time::Duration;
use toolgate_api::{CaInfo, RotateCa};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the CA, when it expires and where its files are
    Show,
    /// Make a new CA. It joins the bundle at once, and signs after the overlap
    Rotate {
        /// How long the old CA goes on signing, while agents restart and pick up the new bundle [default: 7d]
        #[arg(long, value_name = "DURATION", value_parser = values::duration)]
        overlap: Option<Duration>,
    },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        match self {
            Self::Show => cx.out.show(&cx.client.get(&Route::api("ca")).await?, details),
            Self::Rotate { overlap } => {
                let rotation = RotateCa { overlap_seconds: overlap.map(|overlap| overlap.as_secs()) };
                cx.out.show(&cx.client.post(&Route::api("ca/rotate"), &rotation).await?, |ca: &CaInfo| {
                    let when = ca.next_signs_at.map_or("now".into(), |at| format!("before {}", time(at)));
                    format!("{}\n\nRestart running agents, and renew every copy of the CA, {when}.", details(ca))
                })
            }
        }
    }
}

fn details(ca: &CaInfo) -> String {
    let mut lines = vec![
        ("Subject", ca.signing.subject.clone()),
        ("SHA-256", ca.signing.fingerprint.clone()),
        ("Valid", format!("{} to {}", time(ca.signing.not_before), time(ca.signing.not_after))),
        ("Source", if ca.external { "the config's [ca] section" } else { "made by this daemon" }.into()),
        ("Certificate", ca.ca_file.clone()),
        ("Bundle", ca.bundle_file.clone()),
    ];
    if let Some(next) = &ca.next {
        lines.extend([
            ("Next CA", next.subject.clone()),
            ("Next SHA-256", next.fingerprint.clone()),
            ("Next signs from", or_dash(ca.next_signs_at.map(time))),
        ]);
    }
    fields(lines)
}
