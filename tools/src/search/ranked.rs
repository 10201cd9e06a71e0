//! Gathers what parallel searches find, so that the result is the same on every run and memory
//! stays flat: only the entries that come first by path are kept.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::output::{PAGE_BYTES, PAGE_LINES, head};
use crate::threads::lock;

#[derive(Default)]
pub(super) struct Ranked(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Whole lines for each path.
    entries: BTreeMap<PathBuf, String>,
    bytes: usize,
}

impl Ranked {
    /// False once the result is full of what comes before `path`.
    pub(super) fn wants(&self, path: &Path) -> bool {
        let kept = lock(&self.0);
        kept.bytes <= PAGE_BYTES
            || kept.entries.last_key_value().is_some_and(|(last, _)| path < last)
    }

    pub(super) fn add(&self, path: &Path, lines: String) {
        let kept = &mut *lock(&self.0);
        kept.bytes += lines.len();
        kept.entries.insert(path.into(), lines);
        while let Some(last) = kept.entries.last_entry()
            && kept.bytes - last.get().len() > PAGE_BYTES
        {
            kept.bytes -= last.remove().len();
        }
    }

    pub(super) fn text(&self) -> String {
        let all: String = lock(&self.0).entries.values().map(String::as_str).collect();
        match head(&all, PAGE_LINES, PAGE_BYTES) {
            shown if shown.len() == all.len() => shown.trim_end_matches('\n').into(),
            shown => format!(
                "{shown}\n[Cut after {} lines. Narrow the pattern or the path for the rest.]",
                shown.lines().count()
            ),
        }
    }
}
