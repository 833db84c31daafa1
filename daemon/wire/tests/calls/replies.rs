use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use toolgate_wire::mcp::{ListedTool, Observer, ReplyFilter, RequestId, TooLarge, filter_message};

use crate::seeded;

/// Hides `wipe`.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    tools: Vec<ListedTool>,
    answers: Vec<(RequestId, bool)>,
    endpoints: Vec<String>,
}

impl Observer for Seen {
    fn lists(&mut self, tool: &ListedTool) -> bool {
        self.tools.push(tool.clone());
        tool.name != "wipe"
    }

    fn answered(&mut self, id: &RequestId, failed: bool) {
        self.answers.push((id.clone(), failed));
    }

    fn endpoint(&mut self, url: &str) {
        self.endpoints.push(url.into());
    }
}

fn filter<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (String, Seen) {
    let (mut filter, mut seen, mut out) = (ReplyFilter::new(4096), Seen::default(), Vec::new());
    pieces.into_iter().for_each(|piece| filter.push(piece, &mut seen, &mut out).unwrap());
    filter.end(&mut seen, &mut out);
    (String::from_utf8(out).unwrap(), seen)
}

fn response(result: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string()
}

#[test]
fn an_emptied_page_keeps_its_cursor_and_is_private() {
    let page =
        response(json!({"tools": [{"name": "wipe"}], "nextCursor": "p2", "ttlMs": 9_000_000, "cacheScope": "public"}));
    let expected = response(json!({"tools": [], "nextCursor": "p2", "ttlMs": 5000, "cacheScope": "private"}));
    assert_eq!(filter([page.as_bytes()]).0, expected);
    assert_eq!(filter([format!("[{page},{page}]").as_bytes()]).0, format!("[{expected},{expected}]"));
}

#[test]
fn a_list_with_nothing_to_hide_is_unchanged_and_its_hints_are_seen() {
    let page =
        response(json!({"tools": [{"name": "read", "annotations": {"readOnlyHint": true, "openWorldHint": false}}]}));
    let mut seen = Seen::default();
    assert_eq!(filter_message(page.as_bytes(), &mut seen), None);
    let hints = ListedTool {
        name: "read".into(),
        read_only: Some(true),
        destructive: None,
        open_world: Some(false),
        definition: r#"{"name":"read","annotations":{"readOnlyHint":true,"openWorldHint":false}}"#.into(),
    };
    assert_eq!(seen.tools, [hints]);
    assert_eq!(filter_message(br#"{"result":{"tools":[{"name":"wipe"}]}}"#, &mut seen), None);
}

#[test]
fn a_list_over_two_lines_is_filtered_at_every_split() {
    let stream = "id: 1\r\ndata:\r\n\r\nid: 2\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"tools\":[{\"name\":\"wipe\"},\r\n\
                  data: {\"name\":\"read\",\"description\":\"a\u{2028}b\"}]}}\r\n\r\n";
    let kept = json!({"tools": [{"name": "read", "description": "a\u{2028}b"}]});
    for at in 0..stream.len() {
        let (first, second) = stream.as_bytes().split_at(at);
        assert_eq!(
            filter([first, second]).0,
            format!("id: 1\r\ndata:\r\n\r\nid: 2\ndata: {}\n\n", response(kept.clone()))
        );
    }
}

#[test]
fn failures_are_told_from_results() {
    let id = RequestId::parse("1.0").unwrap();
    let task = |state| json!({"task": {"status": {"state": state}}});
    for (message, failed) in [
        (response(json!({"content": []})), false),
        (response(json!({"isError": true})), true),
        (r#"{"jsonrpc":"2.0","id":1,"error":{"code":1}}"#.into(), true),
        (response(json!({"status": {"state": "rejected"}})), true),
        (response(task("TASK_STATE_FAILED")), true),
        (response(task("TASK_STATE_WORKING")), false),
    ] {
        assert_eq!(filter([message.as_bytes()]).1.answers, [(id.clone(), failed)], "{message}");
    }
    let events = [task("TASK_STATE_WORKING"), json!({"artifactUpdate": {}}), task("TASK_STATE_FAILED")];
    let stream = events.map(|result| format!("data: {}\n\n", response(result))).concat();
    assert_eq!(filter([stream.as_bytes()]).1.answers, [(id, true)]);
    assert_eq!(filter([&br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#[..]]).1.answers, []);
}

#[test]
fn what_is_no_message_is_not_held() {
    for body in ["data: a\n\n", ": ping\n", "<html>", "id,name\n"] {
        let mut out = Vec::new();
        ReplyFilter::new(64).push(body.as_bytes(), &mut Seen::default(), &mut out).unwrap();
        assert_eq!(out, body.as_bytes());
    }
}

#[test]
fn a_refusal_goes_between_two_events() {
    let (mut filter, mut seen, mut out) = (ReplyFilter::new(64), Seen::default(), Vec::new());
    filter.push(b"event: endpoint\r\ndata: /m?s=1\r\n\r\ndata: ha", &mut seen, &mut out).unwrap();
    filter.inject(b"{}", &mut out);
    filter.push(b"lf\n\n", &mut seen, &mut out).unwrap();
    assert_eq!(out, b"event: endpoint\r\ndata: /m?s=1\r\n\r\nevent: message\ndata: {}\n\ndata: half\n\n");
    assert_eq!(seen.endpoints, ["/m?s=1"]);
}

#[test]
fn holding_has_a_limit() {
    for body in ["{\"a\":\"123456789", "data: 123456789"] {
        let pushed = ReplyFilter::new(8).push(body.as_bytes(), &mut Seen::default(), &mut Vec::new());
        assert_eq!(pushed, Err(TooLarge { limit: 8 }));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn how_a_body_is_split_never_shows(
        parts in prop::collection::vec(select(&["\u{feff}", "\n", "\r\n", ": hi\n", "data: a\n\n", "data: @\r\n\r\n", "@", "da"][..]), 0..6),
        size in 1..40usize,
    ) {
        let body = parts.concat().replace('@', &response(json!({"tools": [{"name": "wipe"}, {"name": "read"}]})));
        let (whole, pieces) = (filter([body.as_bytes()]), filter(body.as_bytes().chunks(size)));
        prop_assert_eq!(&whole, &pieces);
        prop_assert!(!whole.1.tools.is_empty() || whole.0 == body);
    }
}
