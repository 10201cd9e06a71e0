//! `config.toml`. `config.example.toml` describes every key.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::json;
use toml::Table;
use toml::de::DeTable;

use super::assistant_settings::AssistantSettings;
use super::flags::word;
use super::log_file::{self, Level};
use super::paths::{Paths, read_text};
use super::presets::Preset;
use super::trust::{self, ProjectConfig};
use super::{SetupError, did_you_mean, secrets};
use crate::core::{Mode, Severity};
use crate::model::{Rates, Thinking};

const FORMAT: u32 = 1;
pub(super) const TRY_AGAIN: &str = " Mend the file and try again.";
const EXAMPLE: &str = include_str!("../../config.example.toml");

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    version: Option<u32>,
    pub(super) model: Option<String>,
    pub(super) base_url: Option<String>,
    pub(super) max_steps: Option<NonZeroU32>,
    pub(super) max_tokens: Option<NonZeroU32>,
    pub(super) temperature: Option<f64>,
    pub(super) max_cost: Option<f64>,
    #[serde(deserialize_with = "any_case")]
    pub(super) thinking: Option<Thinking>,
    #[serde(deserialize_with = "seconds")]
    pub(super) idle_timeout: Option<Duration>,
    pub(super) tools: Option<Vec<String>>,
    #[serde(deserialize_with = "any_case")]
    pub(super) mode: Option<Mode>,
    pub(super) allow: Vec<String>,
    pub(super) ask: Vec<String>,
    pub(super) deny: Vec<String>,
    pub(super) network: bool,
    pub(super) writable_roots: Vec<String>,
    /// A command for each glob.
    pub(super) after_edit: BTreeMap<String, String>,
    pub(super) assistant: AssistantSettings,
    pub(super) mcp_servers: BTreeMap<String, super::mcp_config::Entry>,
    /// Kept as tables, to be laid over the built-in presets.
    pub(super) providers: Table,
    pub(super) models: BTreeMap<String, ModelFacts>,
}

/// What the user knows better than the catalogue.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct ModelFacts {
    pub(super) context: Option<std::num::NonZeroU64>,
    pub(super) max_output: Option<NonZeroU32>,
    pub(super) vision: Option<bool>,
    pub(super) temperature: Option<bool>,
    pub(super) reasoning: Option<bool>,
    pub(super) efforts: Option<Vec<String>>,
    pub(super) price: Option<Rates>,
}

/// The parts that [`Config`] keeps as tables, in the form that they must have.
#[derive(Deserialize)]
struct Tables {
    #[serde(rename = "providers")]
    _providers: BTreeMap<String, Preset>,
}

impl Config {
    /// The user's settings, under those of a trusted project.
    pub(crate) fn load(
        paths: &Paths,
        project: Option<&ProjectConfig>,
        notices: &mut Vec<(Severity, String)>,
    ) -> Result<Self, SetupError> {
        let file = paths.config_file();
        let users = checked(&file, &read_text(&file)?.unwrap_or_default(), notices)?;
        let mut files = project.iter().flat_map(|project| &project.files);
        let own = files.find(|(name, _)| *name == trust::CONFIG).map(|(name, text)| {
            checked(&paths.project.join(name), text.as_deref().map_err(SetupError::new)?, notices)
        });
        Self::layered(&file, users, own.transpose()?)
    }

    /// `table` is the user's, from `file`.
    pub(super) fn layered(
        file: &Path,
        mut table: Table,
        projects: Option<Table>,
    ) -> Result<Self, SetupError> {
        if let Some(mut own) = projects {
            // A project adds to these lists, so that it cannot drop the user's deny rules.
            for key in ["allow", "ask", "deny", "writable_roots"] {
                if let (Some(toml::Value::Array(projects)), Some(toml::Value::Array(users))) =
                    (own.get_mut(key), table.get(key))
                {
                    projects.extend(users.iter().cloned());
                }
            }
            // The user's address is for the user's model.
            if own.contains_key("model") {
                table.remove("base_url");
            }
            merge(&mut table, own);
        }
        table.try_into().map_err(|error| invalid(file, &error))
    }
}

/// One file's settings, known to be valid on their own.
pub(super) fn checked(
    file: &Path,
    text: &str,
    notices: &mut Vec<(Severity, String)>,
) -> Result<Table, SetupError> {
    if !text.is_empty() {
        log_file::write(Level::Info, "config", || json!({ "file": file.to_string_lossy() }));
    }
    let written: Table = text.parse().map_err(|error: toml::de::Error| {
        // The parser's own rendering quotes the line, which may hold a key.
        invalid(file, &(line_at(error.span().map_or(0, |span| span.start), text) + error.message()))
    })?;
    secrets::learn_from_settings(&serde_json::to_value(&written).unwrap_or_default());
    let mut table = Table::new();
    for (key, value) in written {
        if table.insert(key.to_lowercase(), value).is_some() {
            return Err(invalid(file, &format!("`{key}` is set twice, in different letter case")));
        }
    }
    if table
        .get("version")
        .and_then(toml::Value::as_integer)
        .is_some_and(|version| version > FORMAT.into())
    {
        return Err(invalid(file, &"its `version` is for a newer agent; upgrade to use it"));
    }
    let mut unknown = |path: serde_ignored::Path| {
        let path = path.to_string().replace(".?", "");
        let hint = did_you_mean(path.rsplit('.').next().unwrap_or_default(), known_keys());
        let (file, line) = (file.display(), line_of(&path, text));
        notices.push((Severity::Warning, format!("{file}: {line}unknown key `{path}`.{hint}")));
    };
    let wrong_value = |error: toml::de::Error| {
        let error = error.to_string();
        let key = error.trim_end().trim_end_matches('`').rsplit_once("in `").unwrap_or_default().1;
        invalid(file, &(line_of(key, text) + &error))
    };
    serde_ignored::deserialize::<_, _, Config>(table.clone(), &mut unknown).map_err(wrong_value)?;
    if let Some(providers) = table.get("providers") {
        let alone = Table::from_iter([("providers".to_owned(), providers.clone())]);
        serde_ignored::deserialize::<_, _, Tables>(alone, unknown).map_err(wrong_value)?;
    }
    Ok(table)
}

/// `line N: ` for the dotted `key`, or nothing if `text` lacks it.
pub(super) fn line_of(key: &str, text: &str) -> String {
    fn offset(key: &str, table: &DeTable) -> Option<usize> {
        table.iter().find_map(|(name, value)| {
            match key.strip_prefix(&name.get_ref().to_lowercase())? {
                "" => Some(name.span().start),
                rest => offset(rest.strip_prefix('.')?, value.get_ref().as_table()?),
            }
        })
    }
    let found = DeTable::parse(text).ok().and_then(|it| offset(&key.to_lowercase(), it.get_ref()));
    found.map(|offset| line_at(offset, text)).unwrap_or_default()
}

fn line_at(offset: usize, text: &str) -> String {
    format!("line {}: ", text.get(..offset).unwrap_or_default().matches('\n').count() + 1)
}

/// Lays `over` on `base`, table within table.
pub(super) fn merge(base: &mut Table, over: Table) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(over)) => merge(inner, over),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

fn invalid(file: &Path, why: &dyn std::fmt::Display) -> SetupError {
    let why = why.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    SetupError::new(format!("{}: {why}.{TRY_AGAIN}", file.display()))
}

/// The keys and tables that the example file shows.
fn known_keys() -> impl Iterator<Item = &'static str> {
    let names = example_settings().filter_map(|line| line.split(' ').next());
    names.flat_map(|name| name.trim_matches(['[', ']']).split('.'))
}

/// The example file's lines that are settings, without their `#`.
fn example_settings() -> impl Iterator<Item = &'static str> {
    EXAMPLE.lines().filter_map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')))
}

fn any_case<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    word(&String::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
}

pub(super) fn seconds<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let duration = Duration::try_from_secs_f64(f64::deserialize(deserializer)?).ok();
    let positive = duration.filter(|duration| !duration.is_zero());
    positive
        .map(Some)
        .ok_or_else(|| serde::de::Error::custom("expected a number of seconds above 0"))
}

#[cfg(test)]
mod tests {
    use serde_aux::serde_introspection::serde_introspect as fields;

    use super::*;
    use crate::app::assistant_settings::{ChannelSettings, SearchSettings};
    use crate::app::mcp_config::Entry;
    use crate::model::wire::Quirks;

    /// The keys of the tables at `path`, where `*` is any name.
    fn keys_at<'a>(table: &'a Table, path: &[&str]) -> Vec<&'a str> {
        let [step, rest @ ..] = path else { return table.keys().map(String::as_str).collect() };
        let within = table.iter().filter(|(name, _)| *step == "*" || name == step);
        within.filter_map(|(_, value)| value.as_table()).flat_map(|it| keys_at(it, rest)).collect()
    }

    #[test]
    fn the_example_shows_every_setting() {
        let example: Table = example_settings().collect::<Vec<_>>().join("\n").parse().unwrap();
        let tables: [(&[&str], _); 9] = [
            (&[], fields::<Config>()),
            (&["assistant"], fields::<AssistantSettings>()),
            (&["assistant", "search"], fields::<SearchSettings>()),
            (&["assistant", "channels", "*"], fields::<ChannelSettings>()),
            (&["mcp_servers", "*"], fields::<Entry>()),
            (&["providers", "*"], fields::<Preset>()),
            (&["providers", "*", "quirks"], fields::<Quirks>()),
            (&["models", "*"], fields::<ModelFacts>()),
            (&["models", "*", "price"], fields::<Rates>()),
        ];
        for (path, real) in tables {
            let shown = keys_at(&example, path);
            let missing: Vec<_> = real.iter().filter(|field| !shown.contains(field)).collect();
            assert!(missing.is_empty(), "config.example.toml lacks {missing:?} in {path:?}");
        }
    }
}
