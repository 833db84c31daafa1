//! What an audit record is about, in a few words.

use super::output::count;
use toolgate_api::{Event, RecordKind};

const SHOWN_PARTS: usize = 4;

pub fn subject_of(event: &Event) -> String {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let authority = || text(&event.host) + &event.port.map_or(String::new(), |port| format!(":{port}"));
    match event.kind {
        RecordKind::Call | RecordKind::Began if event.parts.is_empty() => text(&event.tool),
        RecordKind::Call | RecordKind::Began => format!("{} ({})", text(&event.tool), parts_of(event)),
        RecordKind::Request => format!("{} {}{}", text(&event.method), authority(), text(&event.path)),
        RecordKind::Tunnel => format!("{} (uninspected)", authority()),
        RecordKind::Change => text(&event.operation),
        RecordKind::Gap if event.lost == Some(0) => "records may be missing".into(),
        RecordKind::Gap => format!("{} lost", count(event.lost.unwrap_or(0), "record")),
    }
}

fn parts_of(event: &Event) -> String {
    let named = event.parts.iter().take(SHOWN_PARTS).map(|part| {
        [&part.command, &part.start, &part.path, &part.host].into_iter().flatten().next().unwrap_or(&part.name).as_str()
    });
    named.chain((event.parts.len() > SHOWN_PARTS).then_some("…")).collect::<Vec<_>>().join(", ")
}
