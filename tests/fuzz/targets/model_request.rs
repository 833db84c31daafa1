//! A request from which every hosted tool was taken declares none.
#![no_main]

use toolgate_wire::model::Api::{
    Anthropic, Chat, Converse, Gemini, Interactions, Mistral, Realtime, Responses, Vercel,
};
use toolgate_wire::model::request::ModelRequest;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for api in [Chat, Responses, Anthropic, Gemini, Interactions, Converse, Realtime, Mistral, Vercel] {
        let Ok(request) = ModelRequest::read(api, body) else { continue };
        let keep = vec![false; request.hosted().len()];
        let rewritten = request.rewrite(&keep, &[]);
        let left = ModelRequest::read(api, rewritten.as_deref().unwrap_or(body)).unwrap();
        assert!(left.hosted().is_empty(), "{api:?}");
    }
});
