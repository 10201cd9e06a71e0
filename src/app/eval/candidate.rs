//! A model under test, connected once, and the digest of all the settings that shape its runs.

use std::sync::Arc;

use super::isolation::Isolation;
use crate::app::models::{BUILT_IN, split};
use crate::app::{App, Config, Flags, SetupError, variable};
use crate::core::Severity;
use crate::model::Provider;

pub(super) struct Candidate {
    pub(super) name: String,
    pub(super) flags: Flags,
    pub(super) provider: Arc<dyn Provider>,
    pub(super) digest: String,
}

impl Candidate {
    pub(super) fn all(
        flags: &Flags,
        isolation: &Isolation,
        notices: &mut Vec<(Severity, String)>,
    ) -> Result<Vec<Self>, SetupError> {
        let names = flags.models.iter().flat_map(|list| list.split(',')).map(str::trim);
        let names: Vec<_> = names.map(String::from).collect();
        if names.iter().any(String::is_empty) {
            return Err(SetupError::new(
                "--model has an empty name. Write --model A,B with no space.",
            ));
        }
        let mut providers: Vec<_> = names.iter().map(|name| split(name).0).collect();
        providers.retain(|provider| *provider != BUILT_IN);
        providers.dedup();
        // One vendor's key must not go to another's address.
        if providers.len() > 1 && (flags.base_url.is_some() || variable("AGENT_BASE_URL").is_some())
        {
            return Err(SetupError::new(
                "--base-url is one provider's address, and the models are of several. Set \
                 `base_url` under [providers.NAME] in config.toml instead.",
            ));
        }
        // With no name, the one candidate is the usual model.
        let mut choices: Vec<_> = names.into_iter().map(|name| vec![name]).collect();
        choices.extend(choices.is_empty().then(Vec::new));

        let (empty, mut all) = (isolation.scratch.site(0)?, Vec::<Self>::new());
        for models in choices {
            let mut app = isolation.app(&empty, &Flags { models, ..flags.clone() }, None)?;
            notices.extend(app.take_notices());
            let name = app.model().name();
            if all.iter().all(|other| other.name != name) {
                let flags = Flags { models: vec![app.model_name.clone()], ..flags.clone() };
                let digest = digest(&app, &isolation.config);
                all.push(Self { name, flags, digest, provider: app.provider });
            }
        }
        Ok(all)
    }

    /// It uses every core, and its requests would only queue while their clocks run.
    pub(super) fn runs_alone(&self) -> bool {
        self.provider.model().provider == BUILT_IN
    }
}

/// Names what is left out, not what is in, so that a setting added later counts unasked.
fn digest(app: &App, config: &Config) -> String {
    let flags = Flags { models: Vec::new(), base_url: None, ..app.flags.clone() };
    // Of the models and providers only this one matters, and its facts and address follow.
    let mut config = config.clone();
    (config.model, config.base_url, config.idle_timeout) = (None, None, None);
    config.providers.clear();
    config.models.clear();
    let model = app.model();
    let server = app.models.presets.find(&model.provider).ok();
    let server = server.map(|it| (&it.base_url, &it.protocol, &it.quirks));
    // The user's instructions, skills and notes. The place is the folder and the date.
    let briefing = app.current_briefing(&mut Vec::new());
    let told: Vec<_> = briefing.parts().iter().filter(|(topic, _)| topic != "place").collect();
    let all = format!("{:?}", (env!("CARGO_PKG_VERSION"), flags, config, model, server, told));
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(all.as_bytes()))
}
