//! `grep` and `find` beside `rg`, on a tree of 50,000 files. Needs `rg` on the path.

use std::process::Command;
use std::time::Instant;

use agent_tools::{AnyTool, Content, Find, Grep, ToolContext, Workspace};
use serde_json::json;

const FILES: usize = 50_000;
const ROUNDS: usize = 9;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tree = tempfile::tempdir()?;
    std::fs::create_dir(tree.path().join(".git"))?;
    for file in 0..FILES {
        let folder = tree.path().join(format!("{}/{}", file / 2_500, file / 50));
        let mut text: String =
            (0..60).map(|line| format!("let value_{line} = compute({file});\n")).collect();
        text += if file % 500 == 0 { "fn rare_needle() {}\n" } else { "" };
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join(format!("file_{file}.rs")), text)?;
    }
    let workspace = Workspace::new(tree.path())?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let cases: [(AnyTool, _, &[&str]); 3] = [
        (Grep::new(&workspace).into(), "rare_needle", &["-n", "rare_needle"]),
        (Grep::new(&workspace).into(), r"fn \w+_needle\(", &["-n", r"fn \w+_needle\("]),
        (Find::new(&workspace).into(), "*777.rs", &["--files", "-g", "*777.rs"]),
    ];
    for (tool, pattern, flags) in cases {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let start = Instant::now();
            let ours = runtime
                .block_on(tool.execute(&json!({ "pattern": pattern }), ToolContext::default()));
            let middle = Instant::now();
            let theirs = Command::new("rg")
                .arg("--hidden")
                .args(flags)
                .arg(".")
                .current_dir(tree.path())
                .output()?;
            rounds.push(((middle - start).as_secs_f64(), middle.elapsed().as_secs_f64()));
            assert_eq!(
                Content::join_text(&ours.content).lines().count(),
                String::from_utf8(theirs.stdout)?.lines().count()
            );
        }
        rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let (ours, theirs) = rounds[ROUNDS / 2];
        println!(
            "{} {pattern}: {:.0} ms, rg {:.0} ms, ratio {:.2}",
            tool.name(),
            ours * 1e3,
            theirs * 1e3,
            ours / theirs
        );
    }
    Ok(())
}
