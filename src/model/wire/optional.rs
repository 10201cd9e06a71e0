//! Settings that a request can do without. One that a server refuses is left out from then on.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::model::{FailureKind, ProviderError};

struct Setting {
    name: &'static str,
    /// What a refusal of it says.
    words: &'static [&'static str],
    /// Where the protocols put it.
    pointers: &'static [&'static str],
}

/// A part comes before its whole, since their refusals share words.
const SETTINGS: [Setting; 5] = [
    Setting {
        name: "a temperature",
        words: &["temperature"],
        pointers: &["/temperature", "/generationConfig/temperature"],
    },
    Setting { name: "stream_options", words: &["stream_options"], pointers: &["/stream_options"] },
    Setting {
        name: "encrypted reasoning",
        words: &["encrypted content is not supported"],
        pointers: &["/include"],
    },
    Setting {
        name: "reasoning summaries",
        words: &["reasoning summaries", "reasoning.summary"],
        pointers: &["/reasoning/summary"],
    },
    Setting {
        name: "a thinking level",
        words: &["effort", "support thinking", "thinking level", "adaptive thinking"],
        pointers: &[
            "/reasoning_effort",
            "/reasoning",
            "/thinking",
            "/output_config",
            "/generationConfig/thinkingConfig",
        ],
    },
];

type Flags = [bool; SETTINGS.len()];

#[derive(Default)]
pub(super) struct Refused([AtomicBool; SETTINGS.len()]);

impl Refused {
    /// Takes the refused settings out of `body`, and says which of the others it holds.
    pub(super) fn strip(&self, body: &mut Value) -> Flags {
        std::array::from_fn(|index| {
            let pointers = SETTINGS[index].pointers;
            if self.0[index].load(Ordering::Relaxed) {
                for (parent, name) in pointers.iter().filter_map(|path| path.rsplit_once('/')) {
                    let fields = body.pointer_mut(parent).and_then(Value::as_object_mut);
                    fields.and_then(|fields| fields.shift_remove(name));
                }
            }
            pointers.iter().any(|path| body.pointer(path).is_some())
        })
    }

    /// The name of the setting among those `sent` that `error` refuses, if any.
    pub(super) fn learn(&self, sent: Flags, error: &ProviderError) -> Option<&'static str> {
        if !matches!(error.kind, FailureKind::Fatal | FailureKind::Signature) {
            return None;
        }
        let message = error.message.to_lowercase();
        let named = |index: usize| SETTINGS[index].words.iter().any(|word| message.contains(word));
        let index = (0..SETTINGS.len()).find(|&index| sent[index] && named(index))?;
        self.0[index].store(true, Ordering::Relaxed);
        Some(SETTINGS[index].name)
    }
}
