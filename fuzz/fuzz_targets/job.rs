//! Any bytes are refused as a message, or decoded to one that survives the way to a cell.

#![no_main]

use libfuzzer_sys::fuzz_target;
use sandboxd_launcher::message::{Job, Report, Request, decode, encode};

fuzz_target!(|bytes: &[u8]| {
    if let Ok(job) = decode::<Job>(bytes) {
        let frame = job.framed().expect("a job within the limit");
        let (length, body) = frame.split_first_chunk().expect("a header");
        assert_eq!(u32::from_le_bytes(*length) as usize, body.len());
        assert_eq!(decode::<Job>(body).unwrap(), job);
    }
    if let Ok(request) = decode::<Request>(bytes) {
        assert_eq!(decode::<Request>(&encode(&request).unwrap()).unwrap(), request);
    }
    if let Ok(report) = decode::<Report>(bytes) {
        assert_eq!(decode::<Report>(&encode(&report).unwrap()).unwrap(), report);
    }
});
