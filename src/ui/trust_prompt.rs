//! Asks, before the TUI opens, whether a project's own configuration may be used.

use std::io::{self, IsTerminal};

use super::tell;
use crate::app::ProjectConfig;

pub(crate) fn ask_to_trust(config: &ProjectConfig) -> bool {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return false;
    }
    tell(&format!("{} has configuration of its own, new or changed.", config.project.display()));
    for (name, text) in &config.files {
        let (Ok(text) | Err(text)) = text;
        tell(&format!("\n{name}:"));
        text.lines().for_each(|line| tell(&format!("  {line}")));
    }
    tell("\nIt can run programs, loosen permissions and send your keys elsewhere. Trust it? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok()
        && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
