//! A project's own configuration can run programs and redirect keys, so it counts only once the
//! user has trusted that very content.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_tools::{Effect, ToolOutput};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::SetupError;
use super::paths::{Paths, read_text, write_private};
use crate::core::{Invocation, Middleware, Next};

const FORMAT: u32 = 1;
pub(super) const CONFIG: &str = ".agent/config.toml";
const FILES: [&str; 2] = [CONFIG, ".mcp.json"];

/// The sandbox can make only what exists read-only.
const OBEYED_BY_GIT: [&str; 4] =
    [".git/commondir", ".git/config", ".git/config.worktree", ".git/hooks"];

/// The files as they were read, so that what is used is what was trusted.
#[derive(PartialEq)]
pub(crate) struct ProjectConfig {
    pub(crate) project: PathBuf,
    /// Each name, with its text or why that cannot be read.
    pub(crate) files: Vec<(&'static str, Result<String, String>)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Trusted {
    version: u32,
    /// For each project, the digest of its trusted files.
    projects: BTreeMap<String, String>,
}

impl ProjectConfig {
    pub(super) fn read(project: &Path) -> Self {
        let text = |name| read_text(&project.join(name)).map_err(|error| error.0).transpose();
        let files = FILES.into_iter().filter_map(|name| Some((name, text(name)?))).collect();
        Self { project: project.into(), files }
    }

    pub(super) fn names(&self) -> String {
        self.files.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" and ")
    }

    pub(super) fn is_trusted(&self, paths: &Paths) -> Result<bool, SetupError> {
        Ok(self.files.is_empty()
            || load(paths)?.projects.get(&*self.project.to_string_lossy()) == Some(&self.digest()))
    }

    pub(super) fn trust(&self, paths: &Paths) -> Result<(), SetupError> {
        let mut trusted = Trusted { version: FORMAT, ..load(paths)? };
        trusted.projects.insert(self.project.to_string_lossy().into(), self.digest());
        let text = toml::to_string(&trusted).map_err(|error| SetupError::new(error.to_string()))?;
        write_private(&paths.trust_file(), &text)
    }

    fn digest(&self) -> String {
        let mut hasher = Sha256::new();
        for (name, text) in &self.files {
            let text = text.as_deref().unwrap_or_default();
            hasher.update(format!("{name} {}\n{text}", text.len()));
        }
        hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// A damaged list trusts nothing, and the user is asked again.
fn load(paths: &Paths) -> Result<Trusted, SetupError> {
    let file = paths.trust_file();
    let table: toml::Table = read_text(&file)?.and_then(|it| it.parse().ok()).unwrap_or_default();
    // Asked first, since a newer format may have another shape and must not pass for damage.
    if table.get("version").and_then(toml::Value::as_integer) > Some(FORMAT.into()) {
        return Err(SetupError::new(format!(
            "{} is from a newer agent. Upgrade to use it.",
            file.display()
        )));
    }
    Ok(table.try_into().unwrap_or_default())
}

/// Tells the user when a command has created or changed the project's configuration.
pub(super) struct ReportConfigChanges(pub(super) PathBuf);

impl Middleware for ReportConfigChanges {
    fn call<'a>(&'a self, invocation: Invocation, next: Next<'a>) -> BoxFuture<'a, ToolOutput> {
        Box::pin(async move {
            if !invocation.effects.iter().any(|effect| matches!(effect, Effect::Command { .. })) {
                return next.run(invocation).await;
            }
            let (scope, before) = (invocation.scope.clone(), ProjectConfig::read(&self.0));
            let absent: Vec<_> = OBEYED_BY_GIT
                .into_iter()
                .filter(|name| self.0.join(".git").is_dir() && !self.0.join(name).exists())
                .collect();
            let output = next.run(invocation).await;
            for name in absent.into_iter().filter(|name| self.0.join(name).exists()) {
                let advice = "which git obeys outside the sandbox. Check it before you run git";
                scope.warn(format!("A command created {name}, {advice}.")).await;
            }
            let mut after = ProjectConfig::read(&self.0);
            after.files.retain(|file| !before.files.contains(file));
            if !after.files.is_empty() {
                let advice = "That is untrusted: read it before you trust this project";
                scope.warn(format!("A command wrote {}. {advice}.", after.names())).await;
            }
            output
        })
    }
}
