//! The text being typed, and the earlier inputs.

use unicode_segmentation::UnicodeSegmentation;

#[derive(Default)]
pub(super) struct Editor {
    text: String,
    caret: usize,
    earlier: Vec<String>,
    /// Which earlier input is shown, and the draft that it covers.
    recalled: Option<(usize, String)>,
}

#[derive(Clone, Copy)]
pub(super) enum Motion {
    Left,
    Right,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
}

impl Editor {
    /// The text before the caret, and after it.
    pub(super) fn halves(&self) -> (&str, &str) {
        self.text.split_at(self.caret)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn insert(&mut self, text: &str) {
        // Terminals paste line breaks as carriage returns.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.text.insert_str(self.caret, &text);
        self.caret += text.len();
    }

    pub(super) fn go(&mut self, motion: Motion) {
        self.caret = self.target(motion);
    }

    pub(super) fn delete(&mut self, motion: Motion) {
        let target = self.target(motion);
        let start = target.min(self.caret);
        self.text.replace_range(start..target.max(self.caret), "");
        self.caret = start;
    }

    /// Empties the editor. Up brings the text back.
    pub(super) fn take(&mut self) -> String {
        let text = std::mem::take(&mut self.text);
        (self.caret, self.recalled) = (0, None);
        if !text.trim().is_empty() && self.earlier.last() != Some(&text) {
            self.earlier.push(text.clone());
        }
        text
    }

    pub(super) fn recall(&mut self, older: bool) {
        let (shown, draft) =
            self.recalled.take().unwrap_or((self.earlier.len(), self.text.clone()));
        let index = if older { shown.saturating_sub(1) } else { shown + 1 };
        self.text = self.earlier.get(index).unwrap_or(&draft).clone();
        self.caret = self.text.len();
        self.recalled = (index < self.earlier.len()).then_some((index, draft));
    }

    fn target(&self, motion: Motion) -> usize {
        let (before, after) = self.halves();
        let in_word = |character: char| !character.is_whitespace();
        match motion {
            Motion::Left => self.caret - before.graphemes(true).next_back().map_or(0, str::len),
            Motion::Right => self.caret + after.graphemes(true).next().map_or(0, str::len),
            Motion::WordLeft => before.trim_end().trim_end_matches(in_word).len(),
            Motion::WordRight => {
                self.text.len() - after.trim_start().trim_start_matches(in_word).len()
            }
            Motion::LineStart => before.rfind('\n').map_or(0, |at| at + 1),
            Motion::LineEnd => self.caret + after.find('\n').unwrap_or(after.len()),
        }
    }
}
