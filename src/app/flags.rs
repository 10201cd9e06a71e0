//! The flags that shape a session, whichever front end shows it.

use std::num::NonZeroU32;
use std::path::PathBuf;

use crate::core::Mode;
use crate::model::Thinking;

#[derive(clap::Args, Debug, Default, Clone)]
pub(crate) struct Flags {
    /// The model, such as anthropic/ID, ollama/ID, openai-compatible/ID or local
    #[arg(long = "model", global = true, value_name = "PROVIDER/ID")]
    pub(super) models: Vec<String>,
    /// The server's address, as the vendor's SDK takes it
    #[arg(long, global = true, value_name = "URL")]
    pub(super) base_url: Option<String>,
    /// Most model requests for one prompt [default: 200]
    #[arg(long, global = true, value_name = "N")]
    pub(super) max_steps: Option<NonZeroU32>,
    /// Stop once this many US dollars are spent
    #[arg(long, global = true, value_name = "USD", value_parser = not_negative)]
    pub(super) max_cost: Option<f64>,
    /// How hard the model reasons: off, low, medium or high
    #[arg(long, global = true, value_name = "LEVEL", value_parser = word::<Thinking>)]
    pub(super) thinking: Option<Thinking>,
    /// Most tokens in one reply
    #[arg(long, global = true, value_name = "N")]
    pub(super) max_tokens: Option<NonZeroU32>,
    /// Sampling temperature, for models that take one
    #[arg(long, global = true, value_name = "T", value_parser = not_negative)]
    pub(super) temperature: Option<f64>,
    /// Replace the system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) system_prompt: Option<String>,
    /// Add to the system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) append_system_prompt: Vec<String>,
    /// The tools on offer: a list replaces the default set, +NAME adds, -NAME removes
    #[arg(
        long,
        global = true,
        value_name = "LIST",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    pub(super) tools: Option<Vec<String>>,
    /// What runs unasked: read-only, ask, auto or full-access [default: auto]
    #[arg(long, global = true, value_parser = word::<Mode>)]
    pub(super) mode: Option<Mode>,
    /// Run this unasked: a tool's name, bash(git add *), edit(src/**), read(GLOB) or network
    #[arg(long, global = true, value_name = "RULE")]
    pub(super) allow: Vec<String>,
    /// Always ask for this
    #[arg(long, global = true, value_name = "RULE")]
    pub(super) ask: Vec<String>,
    /// Never run this
    #[arg(long, global = true, value_name = "RULE")]
    pub(super) deny: Vec<String>,
    /// Use this project's own configuration for this run
    #[arg(long, global = true)]
    pub(super) trust: bool,
    /// Treat another folder as part of the project
    #[arg(long, global = true, value_name = "DIR")]
    pub(super) add_dir: Vec<PathBuf>,
    /// Continue this folder's latest session
    #[arg(short, long, global = true)]
    pub(crate) r#continue: bool,
    /// Continue the session with this id, or pick one
    #[arg(short, long, global = true, value_name = "ID", num_args = 0..=1, default_missing_value = "", conflicts_with = "continue")]
    pub(crate) resume: Option<String>,
    /// Store nothing
    #[arg(long, global = true)]
    pub(super) no_session: bool,
}

impl Flags {
    /// The last `--model` counts, but for `agent eval`, which compares them all.
    pub(super) fn model(&self) -> Option<String> {
        self.models.last().cloned()
    }
}

/// One of a setting's words, in any letter case.
pub(super) fn word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    T::deserialize(toml::Value::from(text.trim().to_lowercase()))
        .map_err(|error| error.message().replace("variant", "value"))
}

fn not_negative(text: &str) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or_else(|| "expected a number that is not negative".into())
}
