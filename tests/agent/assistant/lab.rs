//! The assistant lab, on a scripted model that learns each figure from a tool's result.

use agent::model::{ModelInfo, Protocol, Remote};
use serde_json::json;

use crate::support::{Reply, Server};

#[path = "../../../labs/assistant.rs"]
mod assistant;

#[tokio::test]
async fn six_tools_in_seven_steps() {
    let server = Server::new(|request| {
        let result = |step: usize| request.messages()[2 + 2 * step]["content"].as_str().unwrap();
        let word_after =
            |step, lead: &str| result(step).split_once(lead).unwrap().1.split(' ').next().unwrap();
        let summary = || format!("The total is {}, due on {}.", result(2), &result(3)[..10]);
        match request.index {
            0 => Reply::call("web_search", json!({ "query": "Quillstore price" })),
            1 => Reply::call("read_doc", json!({ "query": "How many seats are needed?" })),
            2 => Reply::call(
                "calculate",
                json!({ "expression": format!("{} * {}", word_after(0, "costs "), word_after(1, "needs ")) }),
            ),
            3 => Reply::call(
                "get_date",
                json!({ "date": word_after(1, "starts on "), "add": "1 month" }),
            ),
            4 => Reply::call(
                "write_report",
                json!({ "title": "Quillstore cost", "content": summary() }),
            ),
            5 => Reply::call("send_notify", json!({ "message": summary() })),
            _ => Reply::text(summary()),
        }
    });
    let provider = Remote::new(Protocol::Chat, &server.url(), ModelInfo::new("scripted", "test"));
    assistant::run(std::sync::Arc::new(provider)).await.unwrap();
    assert_eq!(server.count(), 7);
}
