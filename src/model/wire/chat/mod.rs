//! OpenAI Chat Completions, as OpenAI and the many compatible servers speak it.

mod reply;
mod request;

use super::{Exchange, Remote};
use crate::model::Request;

pub(super) fn exchange(remote: &Remote, request: &Request) -> Exchange {
    Exchange {
        path: "/chat/completions".into(),
        headers: remote.bearer(),
        body: request::body(remote, request),
        decoder: Box::<reply::ChatDecoder>::default(),
    }
}
