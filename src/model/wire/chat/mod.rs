//! OpenAI Chat Completions, as OpenAI and the many compatible servers speak it.

mod calls;
mod reply;
mod request;

use super::{Exchange, Remote};
use crate::model::Request;

pub(super) fn exchange(remote: &Remote, request: &Request) -> Exchange {
    Exchange::new(
        "/chat/completions",
        remote.bearer(),
        request::settings(remote, request),
        request::turns(remote, request),
        reply::ChatDecoder::default(),
    )
}
