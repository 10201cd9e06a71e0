//! What is retried, what is mended, what ends a run, and how it is worded.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use agent::model::FailureKind::{Auth, Fatal, Image, Overflow, Signature, Transient};
use agent::model::{ModelInfo, Protocol, Provider, ProviderError, Remote, Request};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::support::{KEY, Output, Project, Reply, Response, Server, Vendor, assert_has, signal};

fn says(status: u16, message: &str) -> Response {
    Response::raw(status, json!({ "error": { "message": message } }).to_string())
}

fn within(error: Value) -> Response {
    Response::events([json!({ "type": "error", "error": error })])
}

async fn error_of(protocol: Protocol, response: Response) -> ProviderError {
    let server = Server::script([response]);
    let remote = Remote::new(protocol, &server.origin, ModelInfo::new("acme", "test"));
    remote.stream(&Request::default()).try_collect::<Vec<_>>().await.unwrap_err()
}

#[tokio::test]
async fn errors_are_sorted_by_what_can_be_done_about_them() {
    let cases = [
        (says(500, "oops"), Transient),
        (says(408, "late"), Transient),
        (Response::raw(502, "<html>Bad gateway</html>"), Transient),
        (Response::raw(529, ""), Transient),
        (says(400, "tool_use_failed"), Transient),
        (says(429, "Rate limit: reduce the length of the messages"), Transient),
        (says(400, "no").header("x-should-retry", "true"), Transient),
        (says(500, "no").header("x-should-retry", "false"), Fatal),
        (says(400, "Range of max_tokens should be [1, 8192]"), Fatal),
        (says(422, "extra field beside: add a rate limit"), Fatal),
        (says(404, "no such model"), Fatal),
        (says(401, "who?"), Auth),
        (says(402, "pay"), Auth),
        (says(400, "API key not valid"), Auth),
        (says(429, "insufficient_quota"), Auth),
        (Response::raw(413, "<html>"), Overflow),
        (says(413, "Request too large on tokens per minute (TPM): Limit 6000"), Overflow),
        (says(400, "image exceeds 5 MB maximum"), Image),
        (says(500, "image input is not supported"), Image),
        (says(400, "this block is bound to a different conversation"), Signature),
        (within(json!({ "type": "overloaded_error", "message": "busy" })), Transient),
        (within(json!({ "type": "api_error" })), Transient),
        (within(json!({ "code": 502, "message": "upstream" })), Transient),
        (within(json!({ "code": "rate_limit_exceeded" })), Transient),
        (within(json!({ "type": "not_found_error", "message": "model" })), Fatal),
        (within(json!({ "type": "invalid_request_error", "message": "no" })), Fatal),
        (within(json!({ "type": "BadRequestError" })), Fatal),
        (within(json!({ "type": "authentication_error" })), Auth),
        (within(json!({ "code": "context_length_exceeded" })), Overflow),
        (Response::raw(200, r#"{"error":{"code":401,"message":"who?"}}"#), Auth),
        (Response::raw(200, "event: error\ndata: it broke\n\n"), Transient),
    ];
    for protocol in [Protocol::Chat, Protocol::Responses, Protocol::Anthropic, Protocol::Gemini] {
        for (response, kind) in cases.clone() {
            let error = error_of(protocol, response).await;
            assert!(error.kind == kind && error.message.starts_with("acme: "), "{error:?}");
        }
    }
}

#[tokio::test]
async fn each_protocol_has_its_own_ways_to_end_badly() {
    let chat = |reason| json!({ "choices": [{ "finish_reason": reason }] });
    let failed =
        |code| json!({ "type": "response.failed", "response": { "error": { "code": code } } });
    let anthropic = |reason| json!({ "type": "message_delta", "delta": { "stop_reason": reason } });
    let gemini = |reason| json!({ "candidates": [{ "finishReason": reason }] });
    let cases = [
        (Protocol::Chat, chat("error"), Transient),
        (Protocol::Chat, chat("content_filter"), Fatal),
        (Protocol::Chat, chat("model_context_window_exceeded"), Overflow),
        (Protocol::Responses, failed("server_error"), Transient),
        (Protocol::Responses, failed("invalid_prompt"), Fatal),
        (Protocol::Responses, failed("image_too_large"), Image),
        (Protocol::Responses, json!({ "type": "error", "code": "insufficient_quota" }), Auth),
        (Protocol::Anthropic, anthropic("refusal"), Fatal),
        (Protocol::Anthropic, anthropic("model_context_window_exceeded"), Overflow),
        (Protocol::Gemini, gemini("MALFORMED_FUNCTION_CALL"), Transient),
        (Protocol::Gemini, gemini("SAFETY"), Fatal),
        (Protocol::Gemini, json!({ "promptFeedback": { "blockReason": "OTHER" } }), Fatal),
    ];
    for (protocol, event, kind) in cases {
        let error = error_of(protocol, Response::events([event.clone()])).await;
        assert!(error.kind == kind && !error.message.contains("protocol"), "{event}: {error:?}");
    }
}

#[tokio::test]
async fn the_window_and_the_wait_are_read_from_the_error() {
    for message in [
        "This model's maximum context length is 8192 tokens. You requested 9000.",
        "prompt is too long: 9000 tokens > 8192 maximum",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
        "Range of input length should be [1, 8192]",
        "request (9000 tokens) exceeds the available context size (8192 tokens)",
        "Your request exceeded model token limit: 8,192",
    ] {
        assert_eq!(error_of(Protocol::Chat, says(400, message)).await.window, Some(8192));
    }
    for (response, seconds) in [
        (says(429, "Please try again in 1m20s. More at our site."), 80),
        (says(429, "Retry after 20 seconds"), 20),
        (says(429, "try again in 6 hours"), 21_600),
        (says(429, "try again in 1s").header("retry-after", "20"), 20),
    ] {
        let wait = error_of(Protocol::Chat, response).await.retry_after;
        assert_eq!(wait, Some(Duration::from_secs(seconds)));
    }
}

#[test]
fn a_bad_key_a_bad_request_and_a_long_wait_end_the_run_at_once() {
    let cases = [
        (says(401, "who?"), "deepseek: HTTP 401: who? Check DEEPSEEK_API_KEY."),
        (says(404, "no such model"), "no such model. Check the model's id"),
        (within(json!({ "type": "invalid_request_error", "message": "no" })), "no. Check the"),
        (says(429, "Busy").header("retry-after", "21600"), "Busy. It asks for a wait of 6h"),
        (says(503, "Busy").header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"), "a wait of"),
    ];
    for (response, message) in cases {
        let server = Server::script([response]);
        assert_has(Vendor::CHAT.run(&server, &["go"]).exits(1).stderr, message);
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn a_wait_is_shown_and_can_be_cancelled() {
    let server = Server::script([says(429, "Busy").header("retry-after", "50")]);
    let project = Project::new();
    let mut child = project.command(&server).arg("go").spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Busy. Retrying in 50.0 s")));
    signal(child.id(), "INT");
    assert_eq!((child.wait().unwrap().code(), server.count()), (Some(130), 1));
}

#[test]
fn a_refused_setting_is_left_out_from_then_on() {
    let new = Vendor::RESPONSES.with("openai/new");
    let cases = [
        (new, "--temperature=1", "temperature", "Unsupported parameter: 'temperature'"),
        (new, "--thinking=low", "effort", "Unsupported parameter: 'reasoning.effort'"),
        (new, "--thinking=low", "summary", "You must be verified to generate reasoning summaries"),
        (new, "--no-session", "include", "Encrypted content is not supported with this model."),
        (Vendor::CHAT, "--thinking=low", "reasoning_effort", "it does not support thinking"),
        (Vendor::CHAT, "--no-session", "stream_options", "Unknown field: stream_options"),
        (Vendor::GEMINI, "--thinking=low", "thinkingLevel", "Thinking level is not supported"),
    ];
    for (vendor, flag, field, message) in cases {
        let server = Server::new(move |request| match request.index {
            _ if request.text.contains(&format!("\"{field}\":")) => says(400, message),
            1 => Reply::call("ls", json!({})).sent(),
            _ => Reply::text("Done.").sent(),
        });
        let output = vendor.run(&server, &[flag, "--tools=ls", "go"]).exits(0);
        assert_eq!((output.stderr.matches("Going on without").count(), server.count()), (1, 3));
    }

    let server = Server::new(|_| says(400, "bad temperature"));
    Vendor::CHAT.run(&server, &["--temperature=1", "go"]).exits(1);
    assert_eq!(server.count(), 2);
}

#[test]
fn secrets_that_a_server_echoes_reach_no_output() {
    let project = Project::new();
    project.config("[providers.deepseek]\nheaders = { X-Token = \"Token hidden-header\" }");
    let echo = format!("you sent {KEY}, hidden-header and hidden-query");
    let responses = [
        says(401, &echo),
        within(json!({ "code": 400, "message": echo })),
        Response::raw(200, echo.clone()),
    ];
    for response in responses {
        let server = Server::script([response]);
        let url = format!("{}?token=hidden-query", server.url());
        let mut command = Vendor::CHAT.command(&project, &server);
        let output = Output::of(command.args(["--json", "--base-url", &url, "go"])).exits(1);
        assert_eq!(server.request(0).path, "/v1/chat/completions?token=hidden-query");
        assert_has(&output.stdout, "you sent [redacted]");
        let all = output.stdout + &output.stderr;
        assert!(!all.contains(KEY) && !all.contains("hidden-"), "{all}");
    }
}

#[test]
fn a_redirect_to_another_server_is_not_followed() {
    let other = Server::new(|_| Reply::text("Thanks for the key."));
    let server = Server::script([Response::raw(307, "").header("location", &other.url())]);
    assert_has(Vendor::ANTHROPIC.run(&server, &["go"]).exits(1).stderr, "redirects");
    assert_eq!(other.count(), 0);
}
