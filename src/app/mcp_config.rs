//! MCP servers as `config.toml` and a project's `.mcp.json` describe them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use agent_tools::internal::mcp::{Settings, Transport};
use serde::Deserialize;
use serde_json::Value;

use super::config::seconds;
use super::{Config, ProjectConfig, secrets};
use crate::core::Severity;

pub(super) const PROJECT_FILE: &str = ".mcp.json";
const STARTUP_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    r#type: Option<String>,
    pub(super) command: Option<String>,
    pub(super) args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    pub(super) url: Option<String>,
    headers: BTreeMap<String, String>,
    pub(super) enabled: Option<bool>,
    #[serde(deserialize_with = "seconds")]
    startup_timeout: Option<Duration>,
    #[serde(deserialize_with = "seconds")]
    tool_timeout: Option<Duration>,
    #[serde(skip)]
    pub(super) from_json: bool,
}

/// By name. One in `.mcp.json` replaces its namesake in `config.toml`, unless that is disabled.
pub(super) fn entries(
    config: &Config,
    project: Option<&ProjectConfig>,
    notices: &mut Vec<(Severity, String)>,
) -> BTreeMap<String, Entry> {
    let mut entries = config.mcp_servers.clone();
    let mut files = project.into_iter().flat_map(|project| &project.files);
    let Some((_, text)) = files.find(|(name, _)| *name == PROJECT_FILE) else { return entries };
    let mut warn = |warning| notices.push((Severity::Warning, warning));
    let servers = text.clone().and_then(|text| servers_in(&text)).unwrap_or_else(|why| {
        warn(format!("Ignoring {PROJECT_FILE}: {}.", why.trim_end_matches('.')));
        serde_json::Map::new()
    });
    for (name, written) in servers {
        let disabled = written["disabled"] == true
            || entries.get(&name).is_some_and(|entry| entry.enabled == Some(false));
        match Entry::deserialize(written) {
            Ok(entry) => {
                let enabled = if disabled { Some(false) } else { entry.enabled };
                entries.insert(name, Entry { enabled, from_json: true, ..entry });
            }
            Err(error) => warn(ignoring(&name, &error.to_string())),
        }
    }
    entries
}

fn servers_in(text: &str) -> Result<serde_json::Map<String, Value>, String> {
    let mut file: Value = text.parse().map_err(|error: serde_json::Error| error.to_string())?;
    secrets::learn_from_settings(&file);
    match file.get_mut("mcpServers").map(Value::take) {
        Some(Value::Object(servers)) => Ok(servers),
        _ => Err("it has no `mcpServers` object".into()),
    }
}

pub(super) fn ignoring(name: &str, why: &str) -> String {
    format!("Ignoring MCP server `{name}`: {why}.")
}

impl Entry {
    /// A variable that `inherited` lacks reaches the server only if its entry asks for it.
    pub(super) fn settings(
        &self,
        name: &str,
        project: &Path,
        inherited: Vec<(OsString, OsString)>,
    ) -> Result<Settings, String> {
        let expand_all = |pairs: &BTreeMap<String, String>| {
            let each = pairs.iter().map(|(name, value)| Ok((name.clone(), expand(value)?)));
            each.collect::<Result<BTreeMap<_, _>, String>>()
        };
        let kind = self.r#type.as_deref().map(str::to_lowercase);
        let transport = match (&self.command, &self.url) {
            _ if kind.as_deref() == Some("sse") => {
                return Err("the old `sse` transport is not supported; use `http`".into());
            }
            (Some(command), None) => {
                let own = expand_all(&self.env)?.into_iter();
                Transport::Stdio {
                    command: expand(command)?,
                    args: self.args.iter().map(|arg| expand(arg)).collect::<Result<_, _>>()?,
                    env: inherited
                        .into_iter()
                        .chain(own.map(|(a, b)| (a.into(), b.into())))
                        .collect(),
                    cwd: project.join(expand(self.cwd.as_deref().unwrap_or_default())?),
                }
            }
            (None, Some(url)) => {
                Transport::Http { url: expand(url)?, headers: expand_all(&self.headers)? }
            }
            _ => return Err("it needs either `command` or `url`".into()),
        };
        Ok(Settings {
            name: name.into(),
            transport,
            startup_timeout: self.startup_timeout.unwrap_or(STARTUP_TIMEOUT),
            timeout: self.tool_timeout.unwrap_or(CALL_TIMEOUT),
        })
    }
}

/// Fills in `${NAME}` and `${NAME:-default}`. Any other `$` stays, as a shell's script needs.
pub(super) fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inside, after)) = rest.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let value = match (is_name.then(|| std::env::var(name).ok()), default) {
            (None, _) => format!("${{{inside}}}"),
            (Some(Some(value)), _) if !value.is_empty() || default.is_none() => value,
            (_, Some(default)) => default.into(),
            (_, None) => return Err(format!("the variable {name} is not set")),
        };
        expanded.extend([before, &value]);
        text = after;
    }
    Ok(expanded + text)
}
