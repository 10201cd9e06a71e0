//! What `agent doctor` looks at. No check changes anything, and none needs another to have passed.

mod folders;
mod keys;
mod mcp;
mod sandbox;
mod settings;
mod terminal;

use serde::Serialize;
use serde_json::{Value, json};

use super::log_file::{self, Level};
use super::{Flags, Paths, secrets};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Health {
    Ok,
    /// The agent works, but not as well as it could.
    Warning,
    Fault,
}

pub(crate) struct Finding {
    pub(crate) status: Health,
    pub(crate) message: String,
    pub(crate) mend: Option<String>,
}

impl Finding {
    fn ok(message: impl ToString) -> Self {
        Self { status: Health::Ok, message: message.to_string(), mend: None }
    }

    fn warning(message: impl ToString, mend: impl ToString) -> Self {
        Self { status: Health::Warning, mend: Some(mend.to_string()), ..Self::ok(message) }
    }

    fn fault(message: impl ToString, mend: impl ToString) -> Self {
        Self { status: Health::Fault, ..Self::warning(message, mend) }
    }

    /// A warning, if the fault is in something that is not in use.
    fn mild_if(self, unused: bool) -> Self {
        let softened = unused && self.status == Health::Fault;
        Self { status: if softened { Health::Warning } else { self.status }, ..self }
    }

    pub(crate) fn as_json(&self, check: &str) -> Value {
        json!({ "check": check, "status": self.status, "message": self.message, "mend": self.mend })
    }
}

/// Hands over each finding, with the name of its check, as soon as that check is done.
pub(crate) async fn examine(flags: &Flags, mut found: impl FnMut(&'static str, Finding)) {
    let mut report = |check, findings: Vec<Finding>| {
        for mut finding in findings {
            finding.message = secrets::scrub(&finding.message);
            finding.mend = finding.mend.as_deref().map(secrets::scrub);
            log_file::write(Level::Info, "finding", || finding.as_json(check));
            found(check, finding);
        }
    };
    let places = Paths::find().and_then(|paths| Ok((paths.workspace(&[])?, paths)));
    let (workspace, paths) = match places {
        Ok(places) => places,
        Err(error) => {
            let mend = "Run this again in a folder that exists, with HOME or AGENT_HOME set. \
                        The other checks need both.";
            report("folders", vec![Finding::fault(error, mend)]);
            return report("terminal", terminal::check().await);
        }
    };
    let (usable, mut findings) = settings::check(flags, &paths, &workspace);
    let workspace = paths.workspace(&flags.add_dir).unwrap_or_else(|error| {
        findings.push(Finding::fault(error, "Name a folder that exists."));
        workspace
    });
    report("config", findings);
    report("folders", folders::check(&paths));
    let Some(usable) = usable else { return report("terminal", terminal::check().await) };
    report("keys", keys::check(flags, &paths, usable.models.clone()));
    report("sandbox", vec![sandbox::check(flags, &paths, &workspace, &usable).await]);
    report("terminal", terminal::check().await);
    report("mcp", mcp::check(&paths, &usable).await);
}
