//! One answer to a list, read as it arrives.

use axum::body::Body;
use bytes::{Buf, BytesMut};
use http_body_util::BodyExt;

use super::parser::{Parser, Part, cut_short};
use crate::{Error, Result};

pub(in crate::client) struct Parts {
    body: Body,
    parser: Parser,
    unread: BytesMut,
    /// How much has arrived.
    pub(in crate::client) bytes: usize,
}

impl Parts {
    pub(in crate::client) fn new(body: Body) -> Self {
        Self { body, parser: Parser::default(), unread: BytesMut::new(), bytes: 0 }
    }

    pub(in crate::client) async fn next(&mut self) -> Result<Part> {
        loop {
            let mut input = &*self.unread;
            let part = self.parser.next(&mut input).map_err(Error::Unreadable)?;
            self.unread.advance(self.unread.len() - input.len());
            match part {
                Some(part @ Part::Object(_)) => return Ok(part),
                Some(end) => {
                    // Only a connection whose answer has been read to its end is used again.
                    while self.receive().await? {}
                    return Ok(end);
                }
                None => {}
            }
            // Each try reads the object from its start, so a large one gets twice the text each time.
            let before = self.unread.len();
            while self.unread.len() <= 2 * before && self.receive().await? {}
            if self.unread.len() == before {
                return Err(Error::Unreadable(cut_short()));
            }
        }
    }

    /// Takes in more of the answer, unless that has ended.
    async fn receive(&mut self) -> Result<bool> {
        let Some(frame) = self.body.frame().await else { return Ok(false) };
        let frame = frame.map_err(|error| Error::Transport { source: error.into_inner(), sent: true })?;
        let data = frame.into_data().unwrap_or_default();
        self.bytes += data.len();
        self.unread.extend_from_slice(&data);
        Ok(true)
    }
}
