//! From a name such as `openai-compatible/ID` to a provider.

use std::sync::Arc;

use super::{Config, Flags, Paths, SetupError, builtin_model};
use crate::core::Severity;
use crate::model::wire::DEFAULT_IDLE_TIMEOUT;
use crate::model::{ModelInfo, Protocol, Provider, Remote};

/// The provider that `agent --model NAME --base-url URL` would use, with the user's config and keys.
pub fn connect(name: &str, base_url: Option<&str>) -> Result<Arc<dyn Provider>, SetupError> {
    let paths = Paths::find()?;
    Models::new(&Config::load(&paths, &mut Vec::new())?, &paths).connect(name, base_url)
}

pub(super) struct Models<'a> {
    config: &'a Config,
    paths: &'a Paths,
}

impl<'a> Models<'a> {
    pub(super) fn new(config: &'a Config, paths: &'a Paths) -> Self {
        Self { config, paths }
    }

    pub(super) fn choose(
        &self,
        flags: &Flags,
        notices: &mut Vec<(Severity, String)>,
    ) -> Result<Arc<dyn Provider>, SetupError> {
        let named =
            flags.model.clone().or_else(|| variable("AGENT_MODEL")).or(self.config.model.clone());
        let base_url = flags.base_url.clone().or_else(|| variable("AGENT_BASE_URL"));
        let name = named.unwrap_or_else(|| {
            let notice = "No API key was found, so this is the built-in starter model. For a stronger one, \
                          pass --model openai-compatible/ID with --base-url, and set OPENAI_COMPATIBLE_API_KEY.";
            notices.push((Severity::Info, notice.into()));
            "local".into()
        });
        self.connect(&name, base_url.as_deref())
    }

    fn connect(&self, name: &str, base_url: Option<&str>) -> Result<Arc<dyn Provider>, SetupError> {
        let (provider, id) = name.split_once('/').unwrap_or((name, ""));
        if provider == "local" {
            let id = if id.is_empty() { builtin_model::DEFAULT_ID } else { id };
            return builtin_model::connect(id, &self.paths.cache).map_err(SetupError::new);
        }
        if provider != "openai-compatible" || id.is_empty() {
            return Err(SetupError::new(format!(
                "Unknown model `{name}`. Use local/ORG/REPO or openai-compatible/ID."
            )));
        }
        let base_url = base_url.or(self.config.base_url.as_deref());
        let base_url =
            base_url.ok_or_else(|| SetupError::new("openai-compatible needs --base-url."))?;
        let remote = Remote::new(Protocol::Chat, base_url, ModelInfo::new(provider, id))
            .key(variable("OPENAI_COMPATIBLE_API_KEY"))
            .key_advice("Check OPENAI_COMPATIBLE_API_KEY".into())
            .quirks(Default::default())
            .idle_timeout(self.config.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT));
        Ok(Arc::new(remote))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
