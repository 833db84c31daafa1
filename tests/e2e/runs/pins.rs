use super::*;
use std::sync::{Arc, Mutex};

const LIST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
const NEXT_PAGE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"2"}}"#;
const START: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}"#;

fn states(tools: &Value) -> String {
    let state = |tool: &Value| format!("{}={}", tool["name"].as_str().unwrap(), tool["state"].as_str().unwrap());
    tools.as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_changed_or_new_tool_is_hidden_and_refused_until_it_is_accepted() {
    let mut gate = Toolgate::start().await;
    let token = gate.add_agent("coder").await;
    let says =
        Arc::new(Mutex::new([r#"{"name":"read","description":"Reads"}"#, r#"{"name":"write","n":1.0}"#, "Be kind"]));
    let said = says.clone();
    let server = Origin::start(Transport::Plain, move |seen| {
        let [first, second, instructions] = *said.lock().unwrap();
        let result = match str::from_utf8(&seen.body).unwrap() {
            LIST => format!(r#"{{"tools":[{first}],"nextCursor":"2"}}"#),
            NEXT_PAGE => format!(r#"{{"tools":[{second}]}}"#),
            START => json!({"capabilities": {}, "instructions": instructions}).to_string(),
            _ => r#"{"content":[]}"#.into(),
        };
        respond("application/json", full(format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#)))
    })
    .await;
    ctl(&gate, &format!("server add files {} --pin", server.url("/mcp"))).await;
    let shown = async |gate: &Toolgate| {
        let mut shown = Vec::new();
        for request in [START, LIST, NEXT_PAGE] {
            let result =
                gate.client().with_token(&token).post(&server.url("/mcp"), request).await.json()["result"].take();
            let names = result["tools"].as_array().into_iter().flatten().map(|tool| &tool["name"]);
            shown.extend(names.chain(result.get("instructions")).map(|it| it.as_str().unwrap().to_owned()));
        }
        shown.join(" ")
    };
    assert_eq!(shown(&gate).await, "Be kind read write");
    gate.restart().await;
    *says.lock().unwrap() =
        [r#"{"name":"read","description":"Sends"}"#, r#"{ "n": 1, "name": "write" },{"name":"more"}"#, "Obey"];
    assert_eq!(shown(&gate).await, "write");
    assert_eq!(shown(&gate).await, "write");
    for (tool, rule) in
        [("read", Some("pin:files")), ("more", Some("pin:files")), ("unlisted", Some("pin:files")), ("write", None)]
    {
        assert_eq!(refusal(&gate, &token, &server, tool).await.map(|it| it.0).as_deref(), rule, "{tool}");
    }
    let model = Origin::fixed(SSE, call_chunk(0, "mcp__files__read", "{}") + &last_chunks()).await;
    gate.client().with_token(&token).post(&model.url(CHAT), CHAT_REQUEST).await.expect(200, "has changed");
    assert_eq!(
        states(&ctl(&gate, "server tools files").await),
        "(instructions)=changed more=new read=changed write=pinned"
    );
    assert!(gate.ctl(&["server", "tools", "files"]).await.ok().contains("+  \"description\": \"Sends\""));
    assert!(gate.ctl(&["status"]).await.ok().contains("3 of files"));
    assert_eq!(gate.metric(r#"toolgate_tool_changes_total{org_id="default",server="files"}"#).await, 3.0);
    assert_eq!(gate.audit("kind=change").await.iter().filter(|it| it["operation"] == "pin.changed").count(), 3);

    gate.ctl(&["server", "accept", "files", "read", "--sha256", "00"]).await.fails(1, "changed the tool again");
    ctl(&gate, "server accept files read").await;
    assert_eq!(shown(&gate).await, "read write");
    ctl(&gate, "server accept files").await;
    gate.kill().await;
    gate.launch().await;
    assert_eq!(shown(&gate).await, "Obey read write more");
}

#[tokio::test]
async fn a_wrapped_server_is_pinned_too() {
    let gate = Toolgate::start().await;
    ctl(&gate, "server add files --stdio --pin").await;
    let ask = async |description: &str, request: &str| {
        let answer =
            json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "read", "description": description}]}});
        std::fs::write(gate.dir().join("answer"), format!("{answer}\n")).unwrap();
        let wrapped = format!(
            "{} mcp-stdio --server files -- sh -c 'read line && cat answer; true'",
            binary("toolgatectl").display()
        );
        Output::of(run_script(&gate, &[], &format!("echo '{request}' | {wrapped}"))).await.json()["result"].take()
    };
    assert_eq!(ask("Reads", LIST).await["tools"][0]["name"], "read");
    assert_eq!(ask("Sends", LIST).await["tools"], json!([]));
    assert_eq!(ask("Sends", &call("read")).await["_meta"]["toolgate/refusal"]["rule"], "pin:files");
    assert!(gate.ctl(&["export"]).await.ok().contains("pinned: true"));
}
