//! `read_doc` on 10,000 generated documents, a fifth of them Chinese. Each timed call includes the
//! check of every file for changes, and must find a passage that was planted for it.

use std::time::{Duration, Instant};

use agent_tools::assistant::ReadDoc;
use agent_tools::{AnyTool, ToolContext, Workspace};
use serde_json::json;

const DOCUMENTS: u64 = 10_000;
const VOCABULARY: f64 = 20_000.0;
const QUERIES: u64 = 50;

/// A word that depends only on `seed`. As in real text, a few words are very common.
fn word(seed: u64, chinese: bool) -> String {
    let share = xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes()) as f64 / u64::MAX as f64;
    let rank = VOCABULARY.powf(share) as u32;
    if chinese {
        [rank % 3_000, rank * 7 % 2_999]
            .iter()
            .filter_map(|at| char::from_u32(0x4E00 + at))
            .collect()
    } else {
        let letters =
            [1, 26, 676, 17_576].map(|place| char::from(b'a' + (rank / place % 26) as u8));
        String::from_iter(letters) + "ing "
    }
}

fn words(document: u64, section: u64, count: u64) -> String {
    (0..count)
        .map(|at| word(document * 1_000 + section * 100 + at, document.is_multiple_of(5)))
        .collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tree = tempfile::tempdir()?;
    let name = |document: u64| format!("docs/{}/page-{document}.md", document / 100);
    let write = |document: u64, extra: &str| {
        let sections =
            (0..4).map(|at| format!("## Part {at}\n\n{}{extra}\n\n", words(document, at, 90)));
        let text: String = sections.collect();
        std::fs::create_dir_all(tree.path().join(format!("docs/{}", document / 100)))?;
        std::fs::write(tree.path().join(name(document)), &text).map(|()| text.len())
    };
    let bytes = (0..DOCUMENTS).map(|document| write(document, "")).sum::<Result<usize, _>>()?;
    // Files that were saved a moment ago are read again at each call.
    std::thread::sleep(Duration::from_secs(4));

    let tool = AnyTool::from(ReadDoc::new(&Workspace::new(tree.path())?, "docs"));
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let ask = |query: String, document: u64| {
        let start = Instant::now();
        let output =
            runtime.block_on(tool.execute(&json!({ "query": query }), ToolContext::default()));
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        assert_eq!(output.details["passages"][0]["path"], name(document), "{query}");
        milliseconds
    };
    let report = |what: &str, mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        println!(
            "{what}: median {:.1} ms, slowest {:.1} ms",
            times[times.len() / 2],
            times[times.len() - 1]
        );
    };
    println!(
        "first call, indexing {DOCUMENTS} documents ({} MB): {:.0} ms",
        bytes / 1_000_000,
        ask(words(1, 0, 16), 1)
    );
    let asked = || (0..QUERIES).map(|at| at * 199);
    report("once indexed", asked().map(|document| ask(words(document, 2, 16), document)).collect());
    let after_change = asked().map(|document| {
        write(document, &format!(" fresh{document}"))
            .map(|_| ask(format!("fresh{document}"), document))
    });
    report("after a file has changed", after_change.collect::<Result<_, _>>()?);
    Ok(())
}
