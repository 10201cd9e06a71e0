//! The user's and the project's `config.toml`, each by itself, so that a fault names its file.

use std::path::Path;

use agent_tools::Workspace;
use toml::Table;

use super::{Finding, Health};
use crate::app::after_edit::AfterEdit;
use crate::app::assistant::Assistant;
use crate::app::config::{self, Config};
use crate::app::paths::read_text;
use crate::app::{Flags, Models, Paths, ProjectConfig, permissions, toolset, trust};
use crate::core::{Mode, Policy};

const SEE_EXAMPLE: &str = "config.example.toml shows every key.";
const RULE_FORMS: &str = "Write a tool's name, or a rule such as bash(git add *) or edit(src/**).";

/// What the other checks go by: the settings, less the files that cannot be read.
pub(super) struct Usable {
    pub(super) config: Config,
    pub(super) models: Models,
    pub(super) project: ProjectConfig,
    pub(super) trusted: bool,
}

pub(super) fn check(
    flags: &Flags,
    paths: &Paths,
    workspace: &Workspace,
) -> (Option<Usable>, Vec<Finding>) {
    let (mut findings, project) = (Vec::new(), ProjectConfig::read(&paths.project));
    let users_file = paths.config_file();
    let users = match read_text(&users_file).map_err(|error| error.0).transpose() {
        Some(text) => file(&users_file, &text, paths, workspace, &mut findings),
        None => {
            let file = users_file.display();
            findings.push(Finding::ok(format!("There is no {file}, so the defaults apply.")));
            None
        }
    };

    let trusted = flags.trust
        || project.is_trusted(paths).unwrap_or_else(|error| {
            let mend = format!("Upgrade, or remove {}.", paths.trust_file().display());
            findings.push(Finding::fault(error, mend));
            false
        });
    if !trusted {
        findings.push(Finding::warning(
            format!("This project is not trusted, so agent ignores {}.", project.names()),
            "Read the project's configuration. Then start `agent` here and say yes, or pass --trust.",
        ));
    }
    let mut own = None;
    if let Some((name, text)) = project.files.iter().find(|(name, _)| *name == trust::CONFIG) {
        let mut found = Vec::new();
        own = file(&paths.project.join(name), text, paths, workspace, &mut found);
        findings.extend(found.into_iter().map(|finding| finding.mild_if(!trusted)));
    }
    if let Err(error) =
        permissions::policy(flags, &Config::default(), paths, workspace, &mut vec![])
    {
        findings.push(Finding::fault(format!("In the flags: {error}"), RULE_FORMS));
    }

    findings.extend(unknown_tools(&flags.tools));
    let with_models = |config: Config| Ok((Models::new(&config, paths)?, config));
    let layered = Config::layered(&users_file, users.unwrap_or_default(), own.filter(|_| trusted));
    let loaded = layered.and_then(with_models).or_else(|error| {
        let mend = "Correct that in config.toml. Until then the checks below go by the defaults.";
        findings.push(Finding::fault(error, mend));
        with_models(Config::default())
    });
    (loaded.ok().map(|(models, config)| Usable { config, models, project, trusted }), findings)
}

/// The file's table, if it can be read.
fn file(
    path: &Path,
    text: &Result<String, String>,
    paths: &Paths,
    workspace: &Workspace,
    findings: &mut Vec<Finding>,
) -> Option<Table> {
    let mut fault = |error: &str, mend| {
        let error = error.trim_end_matches(config::TRY_AGAIN);
        findings
            .push(Finding::fault(error, format!("{mend} The checks below go without this file.")));
    };
    let text = text
        .as_ref()
        .map_err(|error| fault(error, "Make it a readable text file.".to_owned()))
        .ok()?;
    let mut notices = Vec::new();
    let table = config::checked(path, text, &mut notices);
    let table =
        table.map_err(|error| fault(&error.0, format!("Correct it; {SEE_EXAMPLE}"))).ok()?;

    let mend = format!("Rename or remove the key; {SEE_EXAMPLE}");
    let mut found: Vec<_> = notices.iter().map(|(_, it)| Finding::warning(it, &mend)).collect();
    let config = Config::layered(path, table.clone(), None).unwrap_or_default();
    for (key, finding) in values(&config, paths, workspace) {
        let message =
            format!("{}: {}{}", path.display(), config::line_of(key, text), finding.message);
        found.push(Finding { message, ..finding });
    }
    if found.iter().all(|finding| finding.status != Health::Fault) {
        findings.push(Finding::ok(format!("{} is valid.", path.display())));
    }
    findings.extend(found);
    Some(table)
}

/// What start-up would refuse or warn of among values of the right type, each with its key.
fn values(config: &Config, paths: &Paths, workspace: &Workspace) -> Vec<(&'static str, Finding)> {
    let mut found = Vec::new();
    for (key, rules) in [("allow", &config.allow), ("ask", &config.ask), ("deny", &config.deny)] {
        for rule in rules {
            let (alone, mut notices) =
                (Flags { deny: vec![rule.clone()], ..Flags::default() }, vec![]);
            let policy =
                permissions::policy(&alone, &Config::default(), paths, workspace, &mut notices);
            found.extend(policy.err().map(|error| (key, Finding::fault(error, RULE_FORMS))));
            found.extend(notices.iter().map(|(_, it)| (key, Finding::warning(it, RULE_FORMS))));
        }
    }
    found.extend(unknown_tools(&config.tools).map(|finding| ("tools", finding)));
    for root in config.writable_roots.iter().filter(|root| !workspace.resolve(root).exists()) {
        let missing = format!("The writable root {root} does not exist.");
        found.push((
            "writable_roots",
            Finding::warning(missing, "Create it, or take it off the list."),
        ));
    }
    let shell = agent_tools::Shell::new(workspace, Default::default());
    let policy = Policy::new(workspace, Mode::default());
    if let Err(error) = AfterEdit::new(&config.after_edit, workspace, &shell, &policy) {
        found.push((
            "after_edit",
            Finding::fault(error, "Write each key as a glob, such as \"*.rs\"."),
        ));
    }
    if let Err(error) = Assistant::new(&config.assistant, workspace, &paths.project) {
        found.push(("assistant", Finding::fault(error, format!("Correct it; {SEE_EXAMPLE}"))));
    }
    found
}

fn unknown_tools(selection: &Option<Vec<String>>) -> impl Iterator<Item = Finding> {
    let items = selection.iter().flatten().map(|item| item.trim());
    let names = items.filter(|item| !["", "none"].contains(item));
    let errors = names.filter_map(|name| toolset::named(name.trim_start_matches(['+', '-'])).err());
    errors.map(|error| Finding::fault(error, "Correct or remove that name."))
}
