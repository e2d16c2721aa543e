//! One lane's talk with the workers. A lane waits while a worker computes, so the lanes are the thread budget.

use std::io;
use std::time::Instant;

use evidence::Fault;
use serde::de::DeserializeOwned;
use wire::{DecoderMessage, DecoderRequest, SensesRequest};

use crate::Result;
use crate::workers::{Connection, Worker, crashed, limits};

/// The connections that a lane keeps from one task to the next of the same job.
#[derive(Default)]
pub struct Connections {
    decoder: Option<Connection>,
    senses: Option<Connection>,
}

pub struct Lane<'a> {
    pub decoder: &'a Worker,
    pub senses: &'a Worker,
    pub connections: &'a mut Connections,
}

impl Lane<'_> {
    /// Asks the decoder, and passes on its questions to the senses until it is done.
    pub fn decode<T: DeserializeOwned>(&mut self, request: &DecoderRequest) -> Result<T> {
        let _ahead = self.decoder.supplier().map(|supplier| supplier.prepare_for(request)).transpose()?;
        let mut outgoing = wire::encode(request).map_err(|error| crashed(&error))?;
        // A decoder that keeps asking is never silent.
        let deadline = Instant::now() + limits().silence * 4;
        while Instant::now() < deadline {
            match exchange(self.decoder, &mut self.connections.decoder, &outgoing).and_then(|reply| parse(&reply))? {
                DecoderMessage::Done(result) => return result,
                DecoderMessage::Ask(question) => {
                    // The decoder is told of a failure too, so that it gives up the request and can take the next.
                    let answer = relay(self.senses, &mut self.connections.senses, &question)
                        .or_else(|fault| wire::encode(&Err::<(), Fault>(fault)));
                    outgoing = answer.map_err(|error| crashed(&error))?;
                }
            }
        }
        self.connections.decoder.take().inspect(|endless| self.decoder.discard(endless));
        Err(crashed(&io::ErrorKind::TimedOut.into()))
    }

    pub fn sense<T: DeserializeOwned>(&mut self, request: &SensesRequest) -> Result<T> {
        ask_senses(self.senses, &mut self.connections.senses, request)
    }
}

pub fn ask_senses<T: DeserializeOwned>(
    senses: &Worker,
    slot: &mut Option<Connection>,
    request: &SensesRequest,
) -> Result<T> {
    parse(&relay(senses, slot, request)?)?
}

fn relay(senses: &Worker, slot: &mut Option<Connection>, request: &SensesRequest) -> Result<Vec<u8>> {
    exchange(senses, slot, &wire::encode(&(senses.kit(), request)).map_err(|error| crashed(&error))?)
}

fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    wire::decode(reply).map_err(|error| crashed(&error))
}

fn exchange(worker: &Worker, slot: &mut Option<Connection>, message: &[u8]) -> Result<Vec<u8>> {
    let mut talk = || -> io::Result<Vec<u8>> {
        let mut connection = slot.take().map_or_else(|| worker.connect(), Ok)?;
        let reply = connection.channel.send_bytes(message, None).and_then(|()| connection.channel.receive_bytes());
        match reply {
            Ok(_) => *slot = Some(connection),
            Err(_) => worker.discard(&connection),
        }
        Ok(reply?.0)
    };
    talk().map_err(|error| crashed(&error))
}
