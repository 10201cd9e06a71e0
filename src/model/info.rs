//! What is known of a model: its limits, abilities and prices.

use serde::{Deserialize, Serialize};

use super::{Cost, Thinking, Usage};

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    pub provider: String,
    pub id: String,
    /// The context window, in tokens.
    pub context: u64,
    pub max_output: Option<u32>,
    pub vision: bool,
    /// Whether the model takes a temperature.
    pub temperature: bool,
    /// Whether the model reasons; `None` if nobody knows.
    pub reasoning: Option<bool>,
    /// The vendor's names for the reasoning efforts that the model takes; empty if unknown.
    pub efforts: Vec<String>,
    pub price: Option<Price>,
    /// A long prompt or many tools confuse this model, so it gets the least that will do.
    pub small: bool,
    /// The provider takes only call ids of nine letters or digits.
    pub(crate) short_call_ids: bool,
}

impl ModelInfo {
    /// A model of which only the name is known: a 128k window, images and temperature.
    pub fn new(provider: impl Into<String>, id: impl Into<String>) -> Self {
        Self {
            provider: provider.into(),
            id: id.into(),
            context: 128_000,
            max_output: None,
            vision: true,
            temperature: true,
            reasoning: None,
            efforts: Vec::new(),
            price: None,
            small: false,
            short_call_ids: false,
        }
    }

    /// The vendor's name for the effort nearest to `level` that this model takes, rounding up.
    pub(crate) fn effort(&self, level: Thinking) -> &'static str {
        const SCALE: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];
        let wanted = match level {
            Thinking::Off => 0,
            Thinking::Low => 2,
            Thinking::Medium => 3,
            Thinking::High => 4,
        };
        let (below, from) = SCALE.split_at(wanted);
        let mut nearest = from.iter().chain(below.iter().rev());
        nearest
            .find(|name| self.efforts.iter().any(|effort| effort == *name))
            .unwrap_or(&SCALE[wanted])
    }

    /// `PROVIDER/ID`, as `--model` takes it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// The input price applies where this is `None`.
    pub cache_read: Option<f64>,
    /// The input price applies where this is `None`.
    pub cache_write: Option<f64>,
}

impl Price {
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, ..Self::default() }
    }

    pub(crate) fn of(&self, usage: &Usage) -> Cost {
        let dollars = |tokens: u64, rate: f64| tokens as f64 * rate / 1e6;
        let input = dollars(usage.input, self.input);
        let output = dollars(usage.output, self.output);
        let cache_read = dollars(usage.cache_read, self.cache_read.unwrap_or(self.input));
        let cache_write = dollars(usage.cache_write, self.cache_write.unwrap_or(self.input));
        let total = input + output + cache_read + cache_write;
        Cost { input, output, cache_read, cache_write, total }
    }
}
