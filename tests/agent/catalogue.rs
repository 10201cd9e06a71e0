//! `agent models`, prices and the spending cap.

use serde_json::{Value, json};

use crate::support::{Output, Project, Reply, Response, Server, assert_has};

/// The rows of a table, with one space between cells.
fn rows(output: Output) -> Vec<String> {
    let row = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    output.exits(0).stdout.lines().skip(1).map(row).collect()
}

fn document(json: Value) -> Response {
    Response::raw(200, json.to_string())
}

fn listing() -> Server {
    Server::new(|request| Reply::call("ls", json!({ "depth": request.index + 1 })))
}

#[test]
fn a_query_narrows_the_list_and_the_config_overrides_it() {
    let project = Project::new();
    let list = || rows(Output::of(project.bare().args(["models", "anthropic/", "OPUS-5-5"])));
    assert_eq!(list(), ["anthropic/claude-opus-5-5 1000000 128000 4 20 images, thinking"]);
    project.config("[models.'anthropic/claude-opus-5-5']\ncontext = 5000\nvision = false");
    assert_eq!(list(), ["anthropic/claude-opus-5-5 5000 128000 4 20 thinking"]);
}

#[test]
fn a_refresh_brings_limits_efforts_and_price_tiers_and_a_failed_one_loses_nothing() {
    let tier = json!({ "tier": { "type": "context", "size": 50 }, "input": 1000, "output": 2000 });
    let model = json!({
        "tool_call": true,
        "reasoning": true,
        "reasoning_options": [{ "type": "effort", "values": [null, "max"] }],
        "limit": { "context": 9000, "input": 8000, "output": 1000 },
        "modalities": { "input": ["text", "image"] },
        "cost": { "input": 1, "output": 2, "tiers": [tier] },
    });
    let toolless = json!({ "tool_call": false, "limit": { "context": 1 } });
    let models = json!({ "novel": model, "novel-toolless": toolless, "novel-broken": 7 });
    let source = Server::script([
        document(json!({ "alibaba": { "models": models } })),
        document(json!({})),
        Response::raw(200, "<html>"),
        Response::raw(503, ""),
    ]);
    let project = Project::new();
    let refresh = || {
        let flags = ["models", "--refresh", "novel"];
        Output::of(project.bare().env("AGENT_MODELS_URL", source.url()).args(flags))
    };
    assert_eq!(rows(refresh()), ["dashscope/novel 8000 1000 1 2 images, thinking"]);
    (0..3).for_each(|_| assert_has(refresh().exits(1).stderr, "The old one stays in use"));

    let server = Server::script([Reply::text("Done.")]);
    let flags = ["--model=dashscope/novel", "--thinking=low", "go"];
    let output = Output::of(project.command(&server).env("DASHSCOPE_API_KEY", "k").args(flags));
    assert_has(output.exits(0).stderr, "100 in (40 cached), 20 out, $0.1400");
    assert_eq!(server.request(0).body["reasoning_effort"], "max");
}

#[test]
fn local_servers_are_asked_for_the_window_in_force() {
    let server = Server::new(|request| {
        document(match request.path.as_str() {
            "/v1/models" => {
                json!({ "data": [{ "id": "m", "max_model_len": 1000 }, { "id": "idle" }] })
            }
            "/api/ps" => json!({ "models": [{ "name": "m", "context_length": 2000 }] }),
            "/props?model=m&autoload=false" => {
                json!({ "default_generation_settings": { "n_ctx": 3000 } })
            }
            "/api/v1/models" => {
                json!({ "models": [{ "key": "m", "loaded_instances": [{ "config": { "context_length": 4000 } }] }] })
            }
            _ => return Response::raw(404, ""),
        })
    });
    let (project, url) = (Project::new(), server.url());
    let ask = |name, url: &str| {
        Output::of(project.bare().args(["models", "--local", "--model", name, "--base-url", url]))
    };
    for (name, window) in
        [("vllm", 1000), ("ollama", 2000), ("llama.cpp", 3000), ("lmstudio", 4000)]
    {
        let expected = [format!("m {window}"), "idle not loaded".into()];
        assert_eq!(
            rows(ask(name, &url)),
            expected.map(|row| format!("{name}/{row} {name} at {url}"))
        );
    }
    let failed = ask("vllm", &format!("{}/wrong?token=hidden", server.origin)).exits(0).stderr;
    assert!(failed.contains("No vllm at") && !failed.contains("hidden"), "{failed}");

    let names = ["vllm", "ollama", "'llama.cpp'", "lmstudio"];
    project.config(names.map(|name| format!("providers.{name}.base_url = '{url}'\n")).concat());
    assert_eq!(rows(Output::of(project.bare().args(["models", "--local", "idle"]))).len(), 4);
}

#[test]
fn cost_is_shown_for_each_turn_and_in_total_and_the_cap_stops_the_run() {
    let (project, server) = (Project::new(), listing());
    let price = "{ input = 1000, output = 5000, cache_read = 100 }";
    project.config(format!("[models.'openai-compatible/test']\nprice = {price}"));
    let stderr = project.run(&server, &["--max-cost", "0.3", "go"]).exits(3).stderr;
    assert_eq!(
        (stderr.matches("100 in (40 cached), 20 out, $0.1640").count(), server.count()),
        (2, 2)
    );
    assert_has(&stderr, "200 in (80 cached), 40 out, $0.3280");
    assert_has(&stderr, "--max-cost");
}

#[test]
fn a_cap_on_an_unknown_price_is_announced_and_a_stated_cost_still_counts() {
    let call = json!({ "tool_calls": [{ "function": { "name": "ls" } }] });
    let choice = json!({ "delta": call, "finish_reason": "tool_calls" });
    let usage = json!({ "prompt_tokens": 1, "cost": 2.5 });
    let server =
        Server::script([Response::events([json!({ "choices": [choice], "usage": usage })])]);
    let stderr = Project::new().run(&server, &["--max-cost", "1", "go"]).exits(3).stderr;
    let (start, _) = stderr.split_once("$2.5000").unwrap();
    assert_has(start, "The price of openai-compatible/test is unknown");
}
