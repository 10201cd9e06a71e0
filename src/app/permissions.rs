//! The policy and the shell of a session, from flags and config.

use std::ffi::OsString;
use std::path::PathBuf;

use agent_tools::{Shell, ShellSettings, Workspace};

use super::{Config, Flags, Models, Paths, SetupError, did_you_mean, toolset};
use crate::core::{Policy, Severity, Verdict};

pub(super) fn policy(
    flags: &Flags,
    config: &Config,
    paths: &Paths,
    workspace: &Workspace,
    notices: &mut Vec<(Severity, String)>,
) -> Result<Policy, SetupError> {
    let policy = Policy::new(workspace, flags.mode.or(config.mode).unwrap_or_default());
    let rules = [
        (Verdict::Allow, &config.allow),
        (Verdict::Ask, &config.ask),
        (Verdict::Deny, &config.deny),
        (Verdict::Allow, &flags.allow),
        (Verdict::Ask, &flags.ask),
        (Verdict::Deny, &flags.deny),
    ];
    for (verdict, rule) in
        rules.iter().flat_map(|(verdict, rules)| rules.iter().map(|rule| (*verdict, rule)))
    {
        policy.add_rule(verdict, rule).map_err(|error| SetupError::new(error.to_string()))?;
        // A misspelt deny rule would guard nothing, in silence.
        let known = || toolset::NAMES.into_iter().chain(["network", "unsandboxed"]);
        if !rule.contains(['(', '*'])
            && !rule.trim().to_lowercase().starts_with("mcp__")
            && !known().any(|name| name.eq_ignore_ascii_case(rule.trim()))
        {
            let hint = did_you_mean(rule, known());
            notices.push((Severity::Warning, format!("The rule `{rule}` names no tool.{hint}")));
        }
    }
    own_paths(paths).iter().for_each(|path| policy.protect(path));
    policy.keep_secret(&paths.config_file());
    policy.keep_secret(&paths.credentials_file());
    if config.network {
        policy.open_network();
    }
    Ok(policy)
}

pub(super) fn shell(
    config: &Config,
    paths: &Paths,
    workspace: &Workspace,
    models: &Models,
) -> Shell {
    Shell::new(workspace, shell_settings(config, paths, workspace, models))
}

pub(super) fn shell_settings(
    config: &Config,
    paths: &Paths,
    workspace: &Workspace,
    models: &Models,
) -> ShellSettings {
    let mut settings = ShellSettings::default();
    settings.env = inherited(config, models);
    settings.temp_dir = Some(std::env::temp_dir());
    settings.writable_roots =
        config.writable_roots.iter().map(|root| workspace.resolve(root)).collect();
    settings.protected = own_paths(paths);
    settings
}

/// The environment of commands and MCP servers: the agent's own, less its secrets.
pub(super) fn inherited(config: &Config, models: &Models) -> Vec<(OsString, OsString)> {
    let secret = [models.key_variables(), vec![super::SERVE_TOKEN_VARIABLE.into()]].concat();
    std::env::vars_os()
        .filter(|(name, _)| !secret.contains(name) && !config.assistant.is_secret_variable(name))
        .collect()
}

/// The agent's own folders. Where the project lies inside one, only the agent's files in it.
pub(super) fn own_paths(paths: &Paths) -> Vec<PathBuf> {
    let holds_project = |folder: &PathBuf| {
        folder.canonicalize().is_ok_and(|folder| paths.project.starts_with(folder))
    };
    let folders = [&paths.config, &paths.data, &paths.cache]
        .into_iter()
        .filter(|folder| !holds_project(folder));
    let mut own: Vec<PathBuf> = folders.cloned().collect();
    for file in [
        paths.config_file(),
        paths.credentials_file(),
        paths.trust_file(),
        paths.sessions(),
        paths.undo(),
        paths.data.join("memory"),
    ] {
        if !own.iter().any(|folder| file.starts_with(folder)) {
            own.push(file);
        }
    }
    own.dedup();
    own
}
