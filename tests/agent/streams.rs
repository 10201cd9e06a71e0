//! Streams as compatible servers really send them.

use serde_json::{Value, json};

use crate::support::{Item, Project, Reply, Response, Server, Vendor, assert_has};

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

/// A piece of a call. An index below zero and an empty id or name are left out.
fn piece(index: i32, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let function = json!({ "name": given(name), "arguments": arguments.into() });
    let index = (index >= 0).then_some(index);
    delta(json!({ "tool_calls": [{ "index": index, "id": given(id), "function": function }] }))
}

/// The arguments of the calls that went back after `events`.
fn calls_from(events: Vec<Value>) -> Vec<Value> {
    let server = Server::script([Response::events(events), Reply::text("Done.").sent()]);
    Project::new().run(&server, &["go"]).exits(0);
    let call = |item| match item {
        Item::Call { name, arguments, .. } => Some(json!([name, arguments])),
        _ => None,
    };
    server.request(1).history().into_iter().filter_map(call).collect()
}

#[test]
fn calls_are_told_apart_however_they_are_numbered_and_split() {
    let (a, b) = (r#"{"path":"a"}"#, r#"{"path":"b"}"#);
    let (open, end_a, end_b) = (r#"{"path":"#, r#""a"}"#, r#""b"}"#);
    let p = |index, id, name, arguments: &str| piece(index, id, name, arguments);
    let second = || p(1, "y", "read", b);
    #[rustfmt::skip]
    let ways = [
        ("interleaved", vec![p(1, "y", "read", open), p(0, "x", "read", open), p(1, "", "", end_b), p(0, "", "", end_a)]),
        ("no index", vec![p(-1, "x", "read", open), p(-1, "", "", end_a), p(-1, "y", "read", b)]),
        ("no index, interleaved", vec![p(-1, "x", "read", open), p(-1, "y", "read", open), p(-1, "x", "", end_a), p(-1, "y", "", end_b)]),
        ("one index", vec![p(0, "x", "read", ""), p(0, "", "", a), p(0, "y", "read", ""), p(0, "", "", b)]),
        ("one id", vec![p(0, "x", "read", a), p(1, "x", "read", b)]),
        ("one index and id", vec![p(0, "x", "read", a), p(0, "x", "read", b)]),
        ("no index or id", vec![p(-1, "", "read", a), p(-1, "", "read", b)]),
        ("one index, no id", vec![p(0, "", "read", ""), p(0, "", "", a), p(0, "", "read", ""), p(0, "", "", b)]),
        ("an index for each piece", vec![p(0, "x", "read", open), p(1, "", "", end_a), p(2, "y", "read", b)]),
        ("an id for each piece", vec![p(0, "x", "read", open), p(0, "z", "read", end_a), second()]),
        ("always named", vec![p(0, "x", "read", ""), p(0, "x", "read", open), p(0, "x", "read", end_a), p(0, "x", "read", ""), second()]),
        ("name in pieces", vec![p(0, "x", "re", ""), p(0, "", "ad", ""), p(0, "", "", a), second()]),
        ("name last", vec![p(0, "x", "", a), p(0, "", "read", ""), second()]),
        ("{} first", vec![p(0, "x", "read", "{}"), p(0, "", "", open), p(0, "", "", end_a), second()]),
        ("{} last", vec![p(0, "x", "read", a), p(0, "", "", "{}"), second()]),
        ("all so far", vec![p(0, "x", "read", "{"), p(0, "", "", open), p(0, "", "", a), second()]),
        ("repeated", vec![p(0, "x", "read", open), p(0, "", "", end_a), p(0, "x", "read", a), second()]),
        ("parsed", vec![piece(0, "x", "read", json!({ "path": "a" })), second()]),
        ("finished twice", vec![p(0, "x", "read", a), finish("tool_calls"), second()]),
        ("a blank one", vec![p(0, "x", "read", a), second(), p(2, "", "", "")]),
    ];
    let endings =
        [vec![finish("tool_calls"), json!("[DONE]")], vec![finish("stop")], vec![json!("[DONE]")]];
    let expected = ["a", "b"].map(|path| json!(["read", { "path": path }]));
    for ((way, pieces), ending) in ways.into_iter().zip(endings.into_iter().cycle()) {
        assert_eq!(calls_from([pieces, ending].concat()), expected, "{way}");
    }
}

#[test]
fn a_piece_that_looks_like_a_repeat_is_not_taken_for_one() {
    let pieces = [r#"{"a":"#, r#"{"a":"#, "{}", "}}"].map(|text| piece(0, "x", "ls", text));
    let calls = calls_from([&pieces[..], &[finish("tool_calls")]].concat());
    assert_eq!(calls, [json!(["ls", { "a": { "a": {} } }])]);
}

#[test]
fn text_is_found_in_any_framing() {
    let (hi, stop) = (delta(json!({ "content": "hi" })), finish("stop"));
    let parts = json!([{ "type": "thinking", "thinking": [{ "text": "hm" }] }, { "text": "hi" }]);
    let bodies = [
        format!("\u{FEFF}: wait\r\n\r\ndata:{hi}\r\n\r\nnovel: 1\r\n\r\ndata: {stop}"),
        format!(
            "\n\nevent: ping\ndata: x\n\ndata: {{\"choices\":\ndata: [{{\"delta\":{{\"content\":\"hi\"}}}}]}}\n\ndata: {stop}\n\n"
        ),
        format!(
            "data: {{\"choices\":[],\"error\":\"\"}}\n\ndata: {{\"new\":1}}\n\ndata: {hi}\n\ndata: [DONE]\n\n"
        ),
        format!("data: {}\n\ndata: {stop}\n\n", delta(json!({ "content": parts }))),
        json!({ "choices": [{ "message": { "content": "hi" }, "finish_reason": "stop" }] })
            .to_string(),
    ];
    for body in bodies {
        let server = Server::script([Response::raw(200, body.clone()).split(2)]);
        assert_eq!(Project::new().run(&server, &["go"]).exits(0).stdout, "hi\n", "{body}");
    }
}

#[test]
fn reasoning_goes_back_in_the_field_that_it_came_in() {
    let detail = |text, signature| json!([{ "type": "reasoning.text", "index": 0, "text": text, "signature": signature }]);
    let cases = [
        (vec![json!({ "reasoning": "ab" })], "reasoning", json!("ab")),
        (
            vec![json!({ "reasoning": "ab", "reasoning_content": "ab" })],
            "reasoning_content",
            json!("ab"),
        ),
        (
            vec![
                json!({ "reasoning_details": detail("a", "") }),
                json!({ "reasoning_details": detail("b", "s") }),
            ],
            "reasoning_details",
            detail("ab", "s"),
        ),
    ];
    for (deltas, field, value) in cases {
        let events = deltas.into_iter().map(delta).chain([piece(0, "x", "ls", ""), finish("stop")]);
        let server = Server::script([Response::events(events), Reply::text("Done.").sent()]);
        Project::new().run(&server, &["go"]).exits(0);
        let sent = server.request(1).messages()[1].clone();
        assert_eq!((&sent[field], sent.as_object().unwrap().len()), (&value, 4), "{sent}");
    }
}

#[test]
fn silence_and_a_clean_close_without_an_end_are_retried() {
    let half = || Response::events([delta(json!({ "content": "half" }))]);
    for (failure, cause) in [(half().held(), "silent"), (half(), "ended before the reply did")] {
        let answer = Reply::text("Whole.").sent();
        let server = Server::script([failure, answer.clone(), answer]);
        let output = Project::new().config("idle_timeout = 0.5").run(&server, &["go"]).exits(0);
        assert_eq!(output.stdout, "Whole.\n");
        assert_has(output.stderr, cause);
    }
}

#[test]
fn what_is_not_the_protocol_fails_at_once_and_is_shown() {
    let bodies = ["<html>Sign in to the Wi-Fi</html>", r#"{"Sign in":1}"#, "data: Sign in\n\n"];
    for vendor in Vendor::ALL {
        for body in bodies {
            let server = Server::script([Response::raw(200, body)]);
            let output = vendor.run(&server, &["go"]).exits(1);
            assert_has(&output.stderr, "not in this provider's protocol");
            assert_has(&output.stderr, "Sign in");
            assert_eq!(server.count(), 1);
        }
    }
}

#[test]
fn an_event_a_reply_and_its_calls_have_limits() {
    let megabyte = format!("data: {}\n\n", delta(json!({ "reasoning": "x".repeat(1 << 20) })));
    let floods = [
        (Response::raw(200, format!("data: {}", "x".repeat(17 << 20))), "one event is over"),
        (Response::raw(200, megabyte.repeat(17)), "the reply is over"),
        (Response::events((0..2_000).map(|index| piece(index, "", "ls", "{}"))), "calls"),
    ];
    for (flood, cause) in floods {
        let server = Server::script([flood.held()]);
        assert_has(Project::new().run(&server, &["go"]).exits(1).stderr, cause);
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn a_flood_of_small_chunks_arrives_whole_and_in_order() {
    let words: Vec<_> = (0..5_000).map(|number| format!("{number} ")).collect();
    let events = words.iter().map(|word| delta(json!({ "content": word }))).chain([finish("stop")]);
    let server = Server::script([Response::events(events).split(1)]);
    let stdout = Project::new().run(&server, &["go"]).exits(0).stdout;
    assert_eq!(stdout.trim_end(), words.concat().trim_end());
}
