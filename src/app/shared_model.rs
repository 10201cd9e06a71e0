//! One connection to a model for many sessions, so that the built-in model is loaded once and
//! remote ones share a pool of sockets.

use std::sync::Arc;

use super::App;
use crate::model::Provider;

#[derive(Clone)]
pub(crate) struct SharedModel {
    name: String,
    base_url: Option<String>,
    provider: Arc<dyn Provider>,
}

impl App {
    pub(crate) fn share_model(&self) -> SharedModel {
        SharedModel {
            name: self.model_name.clone(),
            base_url: self.flags.base_url.clone(),
            provider: self.provider.clone(),
        }
    }

    /// A session that was stored with another model keeps its own.
    pub(crate) fn adopt_model(&mut self, shared: &SharedModel) {
        if (&self.model_name, &self.flags.base_url) == (&shared.name, &shared.base_url) {
            self.provider = shared.provider.clone();
        }
    }
}
