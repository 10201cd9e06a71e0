//! Many runs at once, each checked for lost or crossed events.

use std::sync::{Arc, Barrier};

use serde_json::json;

use super::client::Serving;
use crate::support::{Project, Reply, Response, Server};

const TOKENS: usize = 200;

/// Each run reads its own file and streams that file's word. None ends before all have begun.
pub(crate) fn run_together(project: &Project, count: usize) -> Serving {
    let all_begun = Arc::new(Barrier::new(count));
    let model = Server::new(move |request| {
        if request.roles().last() != Some(&"tool") {
            all_begun.wait();
            let task = request.messages()[0]["content"].clone();
            return Reply::call("read", json!({ "path": task })).sent();
        }
        let delta = |number| json!({ "choices": [{ "delta": { "content": format!("{}-{number} ", request.last()) } }] });
        let end = json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] });
        Response::events((0..TOKENS).map(delta).chain([end, "[DONE]".into()]))
    });
    let serving = Serving::start(project, &model, &[]);
    std::thread::scope(|threads| {
        for run in 0..count {
            let (serving, file, word) = (&serving, format!("{run}.txt"), format!("word{run}"));
            project.write(&file, &word);
            threads.spawn(move || {
                let events: Vec<_> = serving.run(&file).collect();
                let names: Vec<_> = events.iter().map(|(name, _)| name.as_str()).collect();
                let expected =
                    [&["start", "tool_call", "tool_result"][..], &["token"; TOKENS], &["done"]];
                assert_eq!(names, expected.concat());
                assert_eq!(events[1].1["args"]["path"], file);
                assert_eq!(events[2].1["result"], word);
                for (number, (_, event)) in events[3..][..TOKENS].iter().enumerate() {
                    assert_eq!(event["token"], format!("{word}-{number} "));
                }
            });
        }
    });
    serving
}
