//! Agents (Markdown) and teams (TOML), built in or the user's. A fault names its file and line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use super::front_matter::Document;
use super::{Knowledge, entries};
use crate::app::did_you_mean;
use crate::flow::Stage;

const TEAM_FORMAT: u32 = 1;

macro_rules! built_in {
    ($extension:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!("../built_in/", $name, $extension)))),*]
    };
}

const AGENTS: [(&str, &str); 7] = built_in!(
    ".md": "general", "scout", "implementer", "reviewer", "researcher", "writer", "editor"
);
const TEAMS: [(&str, &str); 2] = built_in!(".toml": "write", "code");

const KEYS: [&str; 6] = ["name", "description", "tools", "model", "temperature", "read_only"];
/// Every tool that a definition may name, whether or not this run has it.
const TOOLS: [&str; 11] = [
    "read",
    "ls",
    "grep",
    "find",
    "read_doc",
    "web_search",
    "web_fetch",
    "write",
    "edit",
    "bash",
    "job",
];
/// So many of them change nothing.
const READING_TOOLS: usize = 7;
/// Claude Code's names, where they differ by more than letter case.
const ALIASES: [(&str, &str); 4] = [
    ("glob", "find"),
    ("multiedit", "edit"),
    ("websearch", "web_search"),
    ("webfetch", "web_fetch"),
];

#[derive(Clone)]
pub(in crate::app) struct AgentDefinition {
    pub(in crate::app) name: String,
    pub(in crate::app) description: String,
    pub(in crate::app) prompt: String,
    /// `None` is all that the run has.
    pub(in crate::app) tools: Option<Vec<&'static str>>,
    pub(in crate::app) model: Option<String>,
    pub(in crate::app) temperature: Option<f64>,
    pub(in crate::app) read_only: bool,
    pub(in crate::app) built_in: bool,
}

pub(in crate::app) struct TeamDefinition {
    pub(in crate::app) description: String,
    pub(in crate::app) stages: Vec<Stage>,
    /// `FILE:LINE` of each stage.
    pub(in crate::app) places: Vec<String>,
}

/// By name. A definition that is at fault holds its place, so that no other runs under its name.
type Found<T> = BTreeMap<String, Result<T, String>>;

impl Knowledge {
    pub(in crate::app) fn agents(&self) -> Found<AgentDefinition> {
        let mut found: Found<_> = (AGENTS.iter())
            .map(|(name, text)| {
                (
                    name.to_string(),
                    agent(name, name, text, false)
                        .map(|agent| AgentDefinition { built_in: true, ..agent }),
                )
            })
            .collect();
        for (stem, file) in files(
            self.places(&[".agent/agents", ".claude/agents"], "agents", &[".claude/agents"]),
            ".md",
        ) {
            let foreign = file.iter().any(|step| step == ".claude");
            let shown = self.workspace.display(&file);
            let parsed = self
                .read_lines(&file)
                .and_then(|text| agent(&stem, &shown, &text.unwrap_or_default(), foreign));
            found.insert(parsed.as_ref().map_or(stem, |agent| agent.name.clone()), parsed);
        }
        found
    }

    pub(in crate::app) fn teams(&self) -> Found<TeamDefinition> {
        let mut found: Found<_> =
            TEAMS.iter().map(|(name, text)| (name.to_string(), team(name, text))).collect();
        for (name, file) in files(self.places(&[".agent/teams"], "teams", &[]), ".toml") {
            found.insert(
                name,
                self.read_lines(&file).and_then(|text| {
                    team(&self.workspace.display(&file), &text.unwrap_or_default())
                }),
            );
        }
        found
    }
}

/// Each file's name without `extension`, and its path; the nearest last, so that it wins.
fn files(places: Vec<PathBuf>, extension: &str) -> Vec<(String, PathBuf)> {
    let named = |file: PathBuf| {
        Some((file.file_name()?.to_str()?.to_lowercase().strip_suffix(extension)?.to_owned(), file))
    };
    places.iter().rev().flat_map(|place| entries(place)).filter_map(named).collect()
}

/// A `foreign` file is another agent's, whose keys, tools and models need not all be ours.
fn agent(stem: &str, file: &str, text: &str, foreign: bool) -> Result<AgentDefinition, String> {
    let document = Document::parse(text);
    let fault = |key: &str, why: String| format!("{file}:{}: {why}.", document.line_of(key));
    if document.body.is_empty() || document.body.starts_with("---") {
        return Err(format!(
            "{file}:1: expected front matter between two `---` lines, and then the prompt."
        ));
    }
    if let Some(key) = document.keys().find(|key| !foreign && !KEYS.contains(key)) {
        return Err(fault(
            key,
            format!("unknown key `{key}`.{}", did_you_mean(key, KEYS)).trim_end_matches('.').into(),
        ));
    }
    let tool = |given: String| {
        let name = ALIASES
            .iter()
            .find(|(alias, _)| *alias == given)
            .map_or(given.as_str(), |(_, name)| name);
        match TOOLS.into_iter().find(|tool| *tool == name) {
            None if foreign || name == "none" => None,
            found => Some(found.ok_or_else(|| {
                fault(
                    "tools",
                    format!("there is no tool `{given}`; an agent may have {}", TOOLS.join(", ")),
                )
            })),
        }
    };
    let tools = document.field("tools").map(|list| {
        let names =
            list.split([',', ' ', '[', ']', '"', '\'']).filter(|name| !["", "-"].contains(name));
        names.map(str::to_lowercase).filter_map(tool).collect::<Result<Vec<_>, _>>()
    });
    let tools = tools.transpose()?;
    let temperature = document.field("temperature").map(|text| {
        let number = text.parse().ok().filter(|number| (0.0..=2.0).contains(number));
        number.ok_or_else(|| {
            fault("temperature", format!("the temperature is `{text}`, not a number from 0 to 2"))
        })
    });
    let model = match document.field("model").filter(|model| *model != "inherit") {
        Some(model) if model.contains('/') || model == "local" => Some(model.to_owned()),
        Some(model) if !foreign => {
            return Err(fault("model", format!("the model is `{model}`, not PROVIDER/ID")));
        }
        _ => None,
    };
    let read_only =
        document.field("read_only").map_or(Ok(false), |text| text.to_lowercase().parse());
    let read_only =
        read_only.map_err(|_| fault("read_only", "read_only is true or false".into()))?;
    Ok(AgentDefinition {
        name: document.field("name").unwrap_or(stem).to_lowercase(),
        description: document.description().into(),
        prompt: document.body.into(),
        read_only: read_only
            || tools.as_ref().is_some_and(|tools| {
                tools.iter().all(|tool| TOOLS[..READING_TOOLS].contains(tool))
            }),
        temperature: temperature.transpose()?,
        tools,
        model,
        built_in: false,
    })
}

fn team(file: &str, text: &str) -> Result<TeamDefinition, String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        version: Option<u32>,
        #[serde(default)]
        description: String,
        stage: Vec<Spanned<Stage>>,
    }
    let place = |offset: usize| {
        format!("{file}:{}", text.get(..offset).unwrap_or_default().matches('\n').count() + 1)
    };
    let written: Written = toml::from_str(text).map_err(|error| {
        format!("{}: {}.", place(error.span().map_or(0, |span| span.start)), error.message())
    })?;
    if written.version > Some(TEAM_FORMAT) {
        return Err(format!("{file}:1: its `version` is for a newer agent. Upgrade to use it."));
    }
    let (places, stages) = written
        .stage
        .into_iter()
        .map(|stage| (place(stage.span().start), stage.into_inner()))
        .unzip();
    Ok(TeamDefinition { description: written.description, stages, places })
}
