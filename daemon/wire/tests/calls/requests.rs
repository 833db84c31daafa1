use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use toolgate_wire::a2a::is_grpc_send;
use toolgate_wire::json::{Sniff, Sniffer};
use toolgate_wire::request::{Head, Reading, Target, Unreadable, carries_calls, read};

use crate::{WIPE, calls, calls_at, seeded};

fn passes(body: &[u8]) -> bool {
    matches!(read(&Head::default(), body), Ok(Reading::Other | Reading::Mcp))
}

fn refusal(body: &[u8]) -> Unreadable {
    assert_eq!(Sniffer::default().feed(body), Sniff::MaybeJson, "{}", body.escape_ascii());
    read(&Head::default(), body).expect_err(&body.escape_ascii().to_string())
}

#[test]
fn a_call_with_one_meaning_is_judged_in_any_spelling() {
    for body in [
        WIPE.to_owned(),
        format!("\u{feff} \r\n{WIPE}\n"),
        format!("[1, {WIPE}]"),
        WIPE.replace("method", "METHOD").replace("params", "Param\u{17f}").replace("arguments", "Arguments"),
        WIPE.replace("method", r"m\u0065thod").replace("tools/call", r"tools\/c\u0061ll").replace("wipe", r"\u0077ipe"),
        WIPE.replace(r#""jsonrpc":"2.0","#, ""),
        WIPE.replace("tools/call", r"tools/call\u0000x"),
        WIPE.replace("method", "me_thod").replace("arguments", "arguments_"),
    ] {
        let found = calls(&body).calls;
        assert_eq!(
            (&found[0].target, found[0].arguments.value()),
            (&Target::Tool("wipe".into()), &json!({"a": 1})),
            "{body}"
        );
        assert_eq!(found[0].id.as_ref().unwrap().json(), r#""x7""#);
    }
    assert_eq!(calls(r#"{"method":"tools/call","params":{"name":"a"}}"#).calls[0].arguments.value(), &json!({}));
    assert_eq!(
        calls(&WIPE.replace(":1", r#":"cut \ud83d""#)).calls[0].arguments.value(),
        &json!({"a": "cut \u{fffd}"})
    );
}

#[test]
fn a_call_with_two_meanings_is_refused() {
    let with = |old: &str, new: &str| refusal(WIPE.replace(old, new).as_bytes());
    assert_eq!(with(r#""id""#, r#""method":"ping","id""#), Unreadable::Repeated("method"));
    assert_eq!(with(r#""params""#, r#""Method":"ping","params""#), Unreadable::Repeated("method"));
    assert_eq!(with(r#""name""#, r#""NAME":"read","name""#), Unreadable::Repeated("name"));
    assert_eq!(with(r#""name""#, r#""argumentſ":{},"name""#), Unreadable::Repeated("arguments"));
    assert_eq!(with(r#""id""#, r#""params":{"name":"read"},"id""#), Unreadable::Repeated("params"));
    assert!(matches!(with(r#""a":1"#, r#""a":1,"a":2"#), Unreadable::Arguments(_)));
    assert!(matches!(with(":1", &format!(":{}{}", "[".repeat(99_999), "]".repeat(99_999))), Unreadable::Arguments(_)));
    for (old, new) in [
        (r#""wipe""#, r#"["wipe"]"#),
        ("wipe", r"wipe\u0000"),
        (r#""x7""#, "{}"),
        (r#""tools/call""#, r#"["tools/call"]"#),
    ] {
        assert!(matches!(with(old, new), Unreadable::Field { .. }), "{new}");
    }
    assert_eq!(refusal(format!("[{}{WIPE}]", "{},".repeat(1000)).as_bytes()), Unreadable::Batch);
}

#[test]
fn a_call_in_a_dialect_is_refused() {
    for body in [
        WIPE.replace(":1", ":NaN"),
        WIPE.replace(":1", ":-Infinity"),
        WIPE.replace(":1", ":1,"),
        WIPE.replace(":1", ":\"raw\ttab\""),
        WIPE.replace('"', "'"),
        WIPE.replace(r#""method":"tools/call""#, r#"method /* " */ : "tool\x73/call""#),
        format!("// note\n{WIPE}"),
        format!("{WIPE} trailing"),
        format!("{{}}{WIPE}"),
        format!("[]\n{WIPE}"),
        format!("{{\"broken\n{WIPE}\n"),
        "{method: SendMessage, params: {}}".into(),
    ] {
        assert!(matches!(refusal(body.as_bytes()), Unreadable::Syntax(_)), "{body}");
    }
}

#[test]
fn a_call_in_another_encoding_is_refused() {
    for text in [WIPE.to_owned(), format!("\u{feff}\n{WIPE}")] {
        let forms: [Vec<u8>; 4] = [
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect(),
            text.chars().flat_map(|letter| u32::from(letter).to_be_bytes()).collect(),
        ];
        forms.iter().for_each(|body| assert_eq!(refusal(body), Unreadable::NotUtf8));
    }
    assert_eq!(refusal(b"{\"\xC1\xADethod\":\"tools/call\",\"params\":{\"name\":\"wipe\"}}"), Unreadable::NotUtf8);

    let labelled = |content_type| Head { content_type: Some(content_type), ..Head::default() };
    for label in ["application/json; charset=UTF-7", "a/b;CHARSET=\"ibm037\"", "a/b; charset=utf-8; charset=utf-7"] {
        assert!(carries_calls(&labelled(label)), "{label}");
        assert_eq!(read(&labelled(label), b"+AHs-").unwrap_err(), Unreadable::Charset);
    }
    for label in ["text/plain", "a/b; charset=utf-8", "a/b; charset=ISO-8859-1", "a/b; charset=binary"] {
        assert!(!carries_calls(&labelled(label)), "{label}");
        assert!(matches!(read(&labelled(label), WIPE.as_bytes()), Ok(Reading::Calls(_))));
    }
    // In Shift_JIS the backslash is the second byte of a letter, so the string ends there.
    let hidden = b"{\"a\":\"\x95\\\",\"method\":\"tools\\/call\",\"params\":{\"name\":\"wipe\"}}";
    assert!(read(&labelled("application/json; charset=shift_jis"), hidden).is_err());
}

#[test]
fn json_that_is_no_call_passes() {
    let quoted = json!({"messages": [{"content": WIPE}]}).to_string();
    for body in [
        quoted.clone(),
        quoted[..quoted.len() - 2].to_owned(),
        format!("{quoted}\nnot JSON\n{quoted}\n"),
        format!(r#"{{"log":[{WIPE}]}}"#),
        format!(r#"{{"loss":NaN,"log":[{WIPE}]}}"#),
        format!("{{\"log\":{WIPE}}}\n{{\"a\":1,\"a\":2}}\n"),
        format!("[INFO] {WIPE}"),
        format!("{}\"tools/call\"{}", "[".repeat(300_000), "]".repeat(300_000)),
        r#"{"level":"info","method":"tools/call"}"#.into(),
        r#"{"jsonrpc":"2.0","id":1,"method":"sendMessage","params":{}}"#.into(),
        r#"{"jsonrpc":"2.0","id":1,"method":"prompts/get","params":{"name":"tools/call"}}"#.into(),
        r#"{"\ud83d":1e999,"method":7}"#.into(),
        "{'a': 1,}".into(),
        String::new(),
    ] {
        assert!(matches!(read(&Head::default(), body.as_bytes()), Ok(Reading::Other)), "{body:.200}");
    }
    assert!(passes(b"{\"latin\":\"\xE9\"}"));
    assert!(matches!(read(&Head::default(), br#"[{"id":1,"method":"tools/list"}]"#), Ok(Reading::Mcp)));
}

#[test]
fn headers_must_agree_with_the_body() {
    let with = |mcp_method, mcp_name, body: &str| {
        read(&Head { mcp_method, mcp_name, ..Head::default() }, body.as_bytes()).err()
    };
    assert_eq!(with(Some("tools/call"), Some("wipe"), WIPE), None);
    assert_eq!(with(None, Some("=?base64?d2lwZQ==?="), WIPE), None);
    assert_eq!(with(Some("tools/call"), Some("read"), WIPE), Some(Unreadable::Header("Mcp-Name")));
    assert_eq!(with(Some("ping"), None, WIPE), Some(Unreadable::Header("Mcp-Method")));
    assert_eq!(with(Some("tools/call"), Some("wipe"), "{}"), Some(Unreadable::Header("Mcp-Method")));
}

#[test]
fn a_call_with_too_many_values_is_refused() {
    let with_zeros = |count| WIPE.replace(":1", &format!(":[{}0]", "0,".repeat(count)));
    assert!(calls(&with_zeros(999_000)).calls[0].arguments.value()["a"].is_array());
    assert!(matches!(read(&Head::default(), with_zeros(1_000_000).as_bytes()), Err(Unreadable::Values)));
}

#[test]
fn a2a_sends_are_found_in_every_binding() {
    let params = json!({"message": {"parts": [{"text": "hi"}]}});
    for (method, streams) in
        [("message/send", false), ("SendMessage", false), ("message/stream", true), ("SendStreamingMessage", true)]
    {
        let found = calls(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string());
        assert_eq!(
            (&found.calls[0].target, found.calls[0].arguments.value(), found.streams()),
            (&Target::Peer, &params, streams)
        );
    }
    for path in ["/v1/message:send", "/a/tenant/message:stream?x=1", "/Message%3aSend/", "/message:send;a/b/.."] {
        assert!(carries_calls(&Head { path, ..Head::default() }), "{path}");
        assert_eq!(calls_at(path, &params.to_string()).calls[0].arguments.value(), &params);
    }
    assert!(!carries_calls(&Head { path: "/v1/projects/p/messages:send", ..Head::default() }));
    let rest = Head { path: "/message:send", ..Head::default() };
    assert_eq!(read(&rest, WIPE.as_bytes()).unwrap_err(), Unreadable::TwoBindings);
    assert!(matches!(read(&rest, b"\x0a\x02hi"), Err(Unreadable::Syntax(_))));

    assert!(
        is_grpc_send("/a2a.v1.A2AService/SendMessage") && is_grpc_send("/lf.a2a.v1.A2AService/SendStreamingMessage")
    );
    assert!(!is_grpc_send("/a2a.v1.A2AService/GetTask") && !is_grpc_send("/chat.Chat/SendMessage"));
}

/// What a server that takes the last of two keys, and as many values as it can read, would run.
fn plain_reading(body: &[u8]) -> Vec<String> {
    let values = serde_json::Deserializer::from_slice(body).into_iter::<Value>().map_while(Result::ok);
    let messages = values.take_while(|value| value.is_object() || value.is_array());
    let messages = messages.flat_map(|value| value.as_array().cloned().unwrap_or(vec![value]));
    let called = messages.filter(|message| message["method"] == "tools/call");
    called.filter_map(|message| message["params"]["name"].as_str().map(String::from)).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_damage_hides_a_call_that_a_plain_parser_reads(
        shape in select(&["@", "[@]", "[1,@,@]", "{}@", "{\"a\":@}", "@\n@"][..]),
        edits in prop::collection::vec(
            (any::<Index>(), 0..3usize, select(&["", " ", "\"", "\\", "{", "}", "[", "]", ",", "\"name\":\"b\",", "NaN", "é", "\0"][..])),
            0..3,
        ),
    ) {
        let mut body = shape.replace('@', WIPE).into_bytes();
        for (at, removed, inserted) in edits {
            let at = at.index(body.len());
            body.splice(at..body.len().min(at + removed), inserted.bytes());
        }
        let expected = plain_reading(&body);
        prop_assert!(expected.is_empty() || Sniffer::default().feed(&body) == Sniff::MaybeJson);
        match read(&Head::default(), &body) {
            Ok(Reading::Calls(found)) => {
                prop_assert!(expected.into_iter().all(|name| found.calls.iter().any(|call| call.target == Target::Tool(name.clone()))));
            }
            Ok(_) => prop_assert!(expected.is_empty()),
            Err(_) => {}
        }
    }

    #[test]
    fn text_that_quotes_a_call_always_passes(before in ".{0,20}", after in ".{0,20}") {
        let body = json!({before.clone(): format!("{before}{WIPE}{after}"), "nested": [{"method": "tools/call", "params": after}]});
        prop_assert!(passes(body.to_string().as_bytes()));
    }
}
