//! An inverted index of passages in memory, ranked by BM25.

use std::collections::HashMap;

use super::passages::Passage;
use super::terms::{Analyzer, Term};

/// BM25's usual constants: how soon repeats stop counting, and how much length counts against.
const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.75;

pub(super) type PassageId = u32;

pub(super) struct Entry {
    pub(super) file: String,
    /// Its place among the file's passages.
    position: usize,
    pub(super) passage: Passage,
    length: usize,
}

#[derive(Default)]
pub(super) struct Index {
    analyzer: Analyzer,
    entries: Vec<Option<Entry>>,
    vacant: Vec<PassageId>,
    /// The passages that hold a term, and how often.
    postings: HashMap<Term, Vec<(PassageId, u32)>>,
    total_length: usize,
}

impl Index {
    /// The words of `name` and of the headings are found too, the latter with double weight.
    pub(super) fn add(&mut self, file: &str, name: &str, passages: Vec<Passage>) -> Vec<PassageId> {
        let add = |(position, passage): (usize, Passage)| {
            let Passage { heading, text } = &passage;
            let mut terms = self.analyzer.terms(&format!("{name}\n{heading}\n{heading}\n{text}"));
            let id = self.vacant.pop().unwrap_or_else(|| {
                self.entries.push(None);
                (self.entries.len() - 1) as PassageId
            });
            terms.sort_unstable();
            for repeats in terms.chunk_by(|a, b| a == b) {
                self.postings.entry(repeats[0]).or_default().push((id, repeats.len() as u32));
            }
            self.total_length += terms.len();
            self.entries[id as usize] =
                Some(Entry { file: file.into(), position, passage, length: terms.len() });
            id
        };
        passages.into_iter().enumerate().map(add).collect()
    }

    /// Passes over the whole index, so it is best called once for all that has to go.
    pub(super) fn remove(&mut self, ids: &[PassageId]) {
        if ids.is_empty() {
            return;
        }
        let mut gone = vec![false; self.entries.len()];
        for &id in ids {
            self.total_length -= self.entries[id as usize].take().map_or(0, |entry| entry.length);
            gone[id as usize] = true;
        }
        self.vacant.extend(ids);
        self.postings.retain(|_, holders| {
            holders.retain(|(id, _)| !gone[*id as usize]);
            !holders.is_empty()
        });
    }

    /// The best passages, best first.
    pub(super) fn search(&mut self, query: &str, limit: usize) -> Vec<(&Entry, f32)> {
        let count = (self.entries.len() - self.vacant.len()) as f32;
        let usual_length = self.total_length as f32 / count;
        let damping = |entry: &Entry| {
            SATURATION
                * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * entry.length as f32 / usual_length)
        };
        let dampings: Vec<f32> =
            self.entries.iter().map(|entry| entry.as_ref().map_or(0.0, damping)).collect();
        let mut scores = vec![0.0_f32; self.entries.len()];
        for (term, weight) in self.analyzer.query(query) {
            let holders = self.postings.get(&term).map_or(&[][..], Vec::as_slice);
            let rarity = ((count + 1.0) / (holders.len() as f32 + 0.5)).ln();
            for &(id, repeats) in holders {
                let (id, repeats) = (id as usize, repeats as f32);
                scores[id] +=
                    weight * rarity * repeats * (SATURATION + 1.0) / (repeats + dampings[id]);
            }
        }
        let scored = self.entries.iter().zip(scores).filter(|(_, score)| *score > 0.0);
        let mut found: Vec<_> =
            scored.filter_map(|(entry, score)| Some((entry.as_ref()?, score))).collect();
        // Ties go by name, so that the order in which files were indexed never shows.
        let better = |(a, a_score): &(&Entry, f32), (b, b_score): &(&Entry, f32)| {
            b_score
                .total_cmp(a_score)
                .then_with(|| (&a.file, a.position).cmp(&(&b.file, b.position)))
        };
        if found.len() > limit {
            found.select_nth_unstable_by(limit, better);
            found.truncate(limit);
        }
        found.sort_by(better);
        found
    }
}
