//! A loaded model and its KV cache. It reads only the part of a prompt that is new to it.

use super::HubSettings;
use super::context::Context;
use super::job::{Job, Result};
use super::saved_prompts::SavedPrompts;
use super::smollm::{self, Network};
use super::source::Source;
use super::vocabulary::Vocabulary;
use crate::model::ProgressUnit;

/// Tokens in one pass: enough to share the cost of fetching the weights, few enough for the cache.
const BATCH: usize = 48;
/// Fewer tokens than this are read too quickly to deserve a progress bar or a file.
const LONG_READ: usize = 128;

pub(super) struct Prompt {
    pub(super) tokens: Vec<u32>,
    /// So many of them are the system prompt, which later runs will start with too.
    pub(super) lasting: usize,
}

/// What it takes to fit a prompt to a model.
#[derive(Clone, Copy)]
pub(super) struct Capacity<'a> {
    pub(super) vocabulary: &'a Vocabulary,
    pub(super) window: usize,
}

pub(super) struct Engine {
    pub(super) vocabulary: Vocabulary,
    network: Network,
    context: Context,
    /// The cache of the system prompt used before this one. Replies with and without tools
    /// alternate, as do an agent and its subagent, and neither should make the other start over.
    other_context: Context,
    saved: SavedPrompts,
}

impl Engine {
    pub(super) fn load(
        source: &Source,
        name: &str,
        settings: &HubSettings,
        job: &Job,
    ) -> Result<Self> {
        source.load(settings, job, |weights| {
            let (network, vocabulary) = smollm::load(&weights, name)?;
            let saved = SavedPrompts::new(settings.assets.join("prompts"), weights.checksum());
            let (context, other_context) = (network.empty_context(), network.empty_context());
            Ok(Self { vocabulary, network, context, other_context, saved })
        })
    }

    pub(super) fn capacity(&self) -> Capacity<'_> {
        Capacity { vocabulary: &self.vocabulary, window: self.network.window() }
    }

    /// Reads a prompt. Returns the logits of the next token, and how many tokens needed no reading.
    pub(super) fn start(&mut self, prompt: &Prompt, job: &Job) -> Result<(Vec<f32>, usize)> {
        let (prompt, lasting) = (&prompt.tokens[..], &prompt.tokens[..prompt.lasting]);
        if !self.context.tokens.starts_with(lasting) {
            std::mem::swap(&mut self.context, &mut self.other_context);
        }
        let missing =
            |context: &Context| lasting.len() >= LONG_READ && !context.tokens.starts_with(lasting);
        if missing(&self.context) {
            self.saved.restore(lasting, &mut self.context);
        }
        let save_at = missing(&self.context).then_some(lasting.len());
        let reused = self.rewind_for(prompt);
        let total = prompt.len() - reused;
        let report = |done: usize| match total {
            LONG_READ.. => {
                job.progress("Reading the prompt", done as u64, total as u64, ProgressUnit::Items)
            }
            _ => Ok(()),
        };
        report(0)?;
        let mut state = Vec::new();
        for end in save_at.into_iter().chain([prompt.len()]) {
            for batch in prompt[self.context.tokens.len()..end].chunks(BATCH) {
                state = self.network.read(batch, &mut self.context, job)?;
                report(self.context.tokens.len() - reused)?;
            }
            if Some(end) == save_at {
                self.saved.save(&mut self.context);
            }
        }
        Ok((self.network.logits(&state)?, reused))
    }

    /// The logits of the token after `tokens`.
    pub(super) fn predict(&mut self, tokens: &[u32], job: &Job) -> Result<Vec<f32>> {
        let mut state = Vec::new();
        for batch in tokens[self.rewind_for(tokens)..].chunks(BATCH) {
            state = self.network.read(batch, &mut self.context, job)?;
        }
        self.network.logits(&state)
    }

    /// Keeps what `tokens` start with, but never their last one: reading it gives the logits.
    fn rewind_for(&mut self, tokens: &[u32]) -> usize {
        let kept = self.context.shared_with(tokens).min(tokens.len().saturating_sub(1));
        self.context.truncate(kept);
        kept
    }
}
