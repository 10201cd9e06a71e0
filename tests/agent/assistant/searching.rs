//! `web_search`, on servers that answer as each service is documented to.

use serde_json::{Value, json};

use super::{assert_never_shown, check, run};
use crate::support::{Project, Response, Server, assert_has};

const KEY: &str = "key-s3cret";

/// One search for each answer. The address is always the test's own.
fn search(
    provider: &str,
    variable: &str,
    answers: &[(u16, Value)],
) -> (Server, Vec<(String, bool)>) {
    let server = Server::script(
        answers.iter().map(|(status, body)| Response::raw(*status, body.to_string())),
    );
    let project = Project::new();
    if provider != "searxng" {
        project.config(format!(
            "[assistant.search]\nprovider = '{provider}'\nbase_url = '{}/'",
            server.origin
        ));
    }
    let value = if provider == "searxng" {
        server.origin.replace("//", &format!("//me:{KEY}@")) + "/sx"
    } else {
        KEY.into()
    };
    let calls = vec![("web_search", json!({ "query": "rust & 中文" })); answers.len()];
    let output = run(&project, &[(variable, &value)], &[], &calls);
    assert_never_shown(&project, &output, KEY);
    (server, output.results())
}

const FOUND: &str = "1. Rust\nhttps://rust.example/\nA language";

fn hit(snippet_field: &str) -> Value {
    json!([{ "title": "Rust", "url": "https://rust.example/", snippet_field: "A\nlanguage" }])
}

#[test]
fn tavily() {
    let refusal = json!({ "detail": { "error": format!("Unauthorized: {KEY}") } });
    let answers = [
        (200, json!({ "results": hit("content") })),
        (401, refusal),
        (432, json!({})),
        (200, json!("login")),
    ];
    let (server, results) = search("Tavily", "TAVILY_API_KEY", &answers);
    let request = server.request(0);
    assert_eq!((&*request.path, &request.body["query"]), ("/search", &json!("rust & 中文")));
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
    check(&results[0], false, FOUND);
    check(&results[1], true, "401 (Unauthorized: [hidden]). The user must check the key");
    check(&results[2], true, "limit is reached");
    check(&results[3], true, "not a list of results");
}

#[test]
fn brave() {
    let refusal =
        json!({ "error": { "code": "SUBSCRIPTION_TOKEN_INVALID", "detail": "Invalid." } });
    let answers = [
        (200, json!({ "web": { "results": hit("description") } })),
        (200, json!({ "type": "search" })),
        (422, refusal),
    ];
    for variable in ["BRAVE_SEARCH_API_KEY", "BRAVE_API_KEY"] {
        let (server, results) = search("brave", variable, &answers);
        assert_has(server.request(0).path, "/res/v1/web/search?q=rust+%26+%E4%B8%AD%E6%96%87&");
        assert_eq!(server.request(0).headers["x-subscription-token"], KEY);
        check(&results[0], false, FOUND);
        check(&results[1], false, "No results");
        check(&results[2], true, "check the key");
    }
}

#[test]
fn searxng_needs_no_config() {
    let silent = json!({ "results": [], "unresponsive_engines": [["bing", "timeout"]] });
    let answers = [(200, json!({ "results": hit("content") })), (403, Value::Null), (200, silent)];
    let (server, results) = search("searxng", "SEARXNG_URL", &answers);
    let request = server.request(0);
    assert!(
        request.path.starts_with("/sx/search?q=rust") && request.path.ends_with("&format=json")
    );
    assert_has(&request.headers["authorization"], "Basic ");
    check(&results[0], false, FOUND);
    check(&results[1], true, "search.formats");
    check(&results[2], true, "engines did not answer");
}
