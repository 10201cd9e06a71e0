//! Providers as data: the built-in presets, with the user's tables laid over them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use toml::Table;

use super::config::merge;
use super::{SetupError, did_you_mean};
use crate::model::Protocol;
use crate::model::catalogue::discovery::LocalServer;
use crate::model::wire::Quirks;

/// `docs/models.md` describes each field.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default)]
pub(super) struct Preset {
    #[serde(skip)]
    pub(super) name: String,
    pub(super) like: Option<String>,
    pub(super) protocol: Protocol,
    pub(super) base_url: Option<String>,
    pub(super) base_url_env: Option<String>,
    /// Where earlier releases of a local server listen.
    pub(super) older_base_url: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub(super) key_env: Vec<String>,
    pub(super) key_command: Option<String>,
    pub(super) key_optional: bool,
    pub(super) default_model: Option<String>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) headers_env: BTreeMap<String, String>,
    pub(super) models_dev: Option<String>,
    pub(super) server: Option<LocalServer>,
    pub(super) quirks: Quirks,
}

impl Preset {
    pub(super) fn needs_key(&self) -> bool {
        !self.key_optional && self.server.is_none() && !self.key_env.is_empty()
    }
}

#[derive(Clone)]
pub(super) struct Presets(pub(super) Vec<Preset>);

impl Presets {
    pub(super) fn new(users: &Table) -> Result<Self, SetupError> {
        let invalid =
            |error: toml::de::Error| SetupError::new(format!("[providers]: {}.", error.message()));
        let mut tables: Table = include_str!("presets.toml").parse().map_err(invalid)?;
        for (name, table) in users {
            let known = tables.keys().find(|known| letters(known) == letters(name));
            let name = known.cloned().unwrap_or_else(|| name.to_lowercase());
            if let Some(toml::Value::Table(built_in)) = tables.get_mut(&name)
                && table.get("base_url").is_some()
            {
                built_in.remove("older_base_url");
            }
            merge(&mut tables, Table::from_iter([(name, table.clone())]));
        }
        let preset = |name: &String| {
            let fields = inherited(&tables, name, 0)?;
            Ok(Preset { name: name.clone(), ..fields.try_into().map_err(invalid)? })
        };
        tables.keys().map(preset).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn find(&self, name: &str) -> Result<&Preset, SetupError> {
        self.0.iter().find(|preset| letters(&preset.name) == letters(name)).ok_or_else(|| {
            let names: Vec<_> =
                self.0.iter().map(|preset| preset.name.as_str()).chain(["local"]).collect();
            SetupError::new(format!(
                "Unknown provider `{name}`.{} A model is PROVIDER/ID, and the providers are: {}.",
                did_you_mean(name, names.clone()),
                names.join(", ")
            ))
        })
    }
}

/// `llamacpp`, `llama-cpp` and `llama.cpp` are one name.
fn letters(name: &str) -> String {
    name.to_lowercase().replace(['.', '-', '_'], "")
}

/// A provider's own fields, over those of the one that it is `like`.
fn inherited(tables: &Table, name: &str, depth: usize) -> Result<Table, SetupError> {
    let own = tables.get(name).and_then(toml::Value::as_table).cloned().unwrap_or_default();
    let Some(like) = own.get("like").and_then(toml::Value::as_str) else { return Ok(own) };
    let wrong = |why| SetupError::new(format!("[providers.{name}] is like `{like}`, which {why}."));
    let other = tables.keys().find(|known| letters(known) == letters(like));
    let other = other.ok_or_else(|| wrong("is not a provider"))?;
    if depth > tables.len() {
        return Err(wrong("leads in a circle"));
    }
    let mut fields = inherited(tables, other, depth + 1)?;
    // These name the other provider's server.
    fields.remove("base_url_env");
    fields.remove("older_base_url");
    merge(&mut fields, own);
    Ok(fields)
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a name or a list of names")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    })
}
