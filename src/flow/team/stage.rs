//! A team's stages, and the checks that they fit together.

use serde::Deserialize;

/// The input that is the diff of what the team has changed so far.
pub(super) const DIFF: &str = "diff";
pub(super) const MAX_ROUNDS: u32 = 10;

/// One worker's turn. In a team's file it is a `[[stage]]` table with these fields.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Stage {
    /// The worker's name.
    pub agent: String,
    /// What later stages call it; the worker's name by default.
    pub name: Option<String>,
    #[serde(default)]
    pub instruction: String,
    /// Earlier stages, or `diff`. By default the stage before. Every stage gets the topic.
    pub inputs: Option<Vec<String>>,
    /// If it fails, the team goes on without it.
    #[serde(default)]
    pub optional: bool,
    /// Its output is what follows this marker, or the whole reply if that has none.
    pub marker: Option<String>,
    /// Makes it a review: unless a line of its reply begins with `APPROVED`, the work goes back to
    /// this earlier stage, at most `rounds` times.
    pub back_to: Option<String>,
    #[serde(default)]
    pub rounds: u32,
}

/// Why stages do not make a team.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
#[non_exhaustive]
pub struct TeamError {
    /// The index of the stage at fault.
    pub stage: usize,
    why: String,
}

impl Stage {
    pub fn new(agent: impl Into<String>, instruction: impl Into<String>) -> Self {
        Self { agent: agent.into(), instruction: instruction.into(), ..Self::default() }
    }

    pub(super) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.agent)
    }

    /// Splits a reply into the remark before the marker and the output.
    pub(super) fn split<'a>(&self, reply: &'a str) -> (&'a str, &'a str) {
        match self.marker.as_deref().and_then(|marker| reply.split_once(marker)) {
            // Models like to set a marker in bold, or as a heading.
            Some((remark, output)) => (
                remark.trim_end_matches(['*', '#', ' ', '\n']),
                output
                    .strip_prefix("**")
                    .filter(|_| remark.ends_with("**"))
                    .unwrap_or(output)
                    .trim(),
            ),
            None => ("", reply.trim()),
        }
    }
}

pub(super) fn approves(review: &str) -> bool {
    review
        .lines()
        .any(|line| line.trim_start_matches(['*', '#', ' ']).to_uppercase().starts_with("APPROVED"))
}

pub(super) fn check(stages: &[Stage], has_worker: impl Fn(&str) -> bool) -> Result<(), TeamError> {
    if stages.is_empty() {
        return Err(TeamError { stage: 0, why: "a team needs a stage".into() });
    }
    for (index, stage) in stages.iter().enumerate() {
        let is_earlier = |name: &str| stages[..index].iter().any(|earlier| earlier.name() == name);
        let inputs = stage.inputs.iter().flatten().filter(|input| *input != DIFF);
        let why = match inputs.chain(&stage.back_to).find(|name| !is_earlier(name)) {
            _ if !has_worker(&stage.agent) => format!("there is no agent `{}`", stage.agent),
            _ if is_earlier(stage.name()) || stage.name() == DIFF => {
                format!("the name `{}` is taken; give this stage a `name`", stage.name())
            }
            Some(name) => format!("`{name}` is not an earlier stage"),
            None if stage.back_to.is_some() != (stage.rounds > 0) || stage.rounds > MAX_ROUNDS => {
                format!("`back_to` goes with `rounds`, from 1 to {MAX_ROUNDS}")
            }
            None if stage.marker.as_deref() == Some("") => "the marker is empty".into(),
            None => continue,
        };
        return Err(TeamError { stage: index, why });
    }
    Ok(())
}
