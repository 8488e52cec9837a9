//! Traces as `perf.data`.

use crate::support::Scratch;
use crate::{BIAS, fixture, fixture_text, profgen, profile_of};

const FINISHED_ROUND: u32 = 68;

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &(8 + body.len() as u16).to_le_bytes(), body]
        .concat()
}

/// A recording to a pipe, whose samples have an address, a process and a time.
fn recording(records: &[Vec<u8>]) -> Vec<u8> {
    let event = words(&[64 << 32, 0, 1, 0b111, 0, 1 << 18, 0, 0]);
    [b"PERFILE2".to_vec(), words(&[16]), record(64, 0, &event), records.concat()].concat()
}

fn mapping(pid: u64, time: u64, bias: u64, path: &[u8; 16], build_id: &[u8]) -> Vec<u8> {
    let mut file = vec![build_id.len() as u8, 0, 0, 0];
    file.extend(build_id);
    file.resize(32, 0);
    let body = [words(&[pid, bias + 0x1000, 0x1000, 0]), file, path.to_vec(), words(&[pid, time])];
    record(10, 1 << 14, &body.concat())
}

fn sample(pid: u64, time: u64, bias: u64) -> Vec<u8> {
    record(9, 0, &words(&[bias + 0x1c94, pid, time]))
}

const LINE: &[u8; 16] = b"/srv/line\0\0\0\0\0\0\0";

#[test]
fn recordings_give_the_profiles_of_their_text() {
    for (binary, name) in [("line", "line.lbr"), ("probe", "probe.hybrid")] {
        let run =
            profgen(&Scratch::new(), binary, &["--perfdata", &fixture(&format!("{name}.data"))]);
        assert_eq!(run.text(), fixture_text(&format!("{name}.proftext")));
    }
}

#[test]
fn compressed_records_may_end_anywhere() {
    let plain = std::fs::read(fixture("probe.hybrid.data")).unwrap();
    let (head, records) = plain.split_at(16 + 8 + 136);
    let packed = zstd::encode_all(records, 1).unwrap();
    let old: Vec<_> = packed.chunks(500).flat_map(|piece| record(81, 0, piece)).collect();
    let sized = |piece: &[u8]| [&words(&[piece.len() as u64]), piece, &[0; 4]].concat();
    let new: Vec<_> = packed.chunks(500).flat_map(|piece| record(83, 0, &sized(piece))).collect();
    for records in [old, new] {
        let run = profile_of("probe", [head, &records].concat(), &[]);
        assert_eq!(run.text(), fixture_text("probe.hybrid.proftext"));
    }
}

#[test]
fn each_sample_has_the_load_of_its_process_at_its_time() {
    let round = || record(FINISHED_ROUND, 0, &[]);
    let trace = recording(&[
        // Another CPU's mapping is written a round after its first sample.
        sample(7, 11, BIAS),
        sample(7, 9, BIAS),
        round(),
        mapping(7, 10, BIAS, LINE, &[]),
        mapping(9, 12, 2 * BIAS, LINE, &[]),
        record(7, 0, &words(&[7 << 32 | 8, 0, 20, 8, 20])),
        round(),
        sample(8, 21, BIAS),
        sample(9, 22, 2 * BIAS),
        sample(9, 22, BIAS),
        record(3, 1 << 13, &words(&[8, 0x68, 8, 30])),
        sample(8, 31, BIAS),
    ]);
    let run = profile_of("line", &trace, &[]).warns(&["used 3 of 6 samples"]);
    assert_eq!(run.text(), profile_of("line", " 1c94\n".repeat(3), &[]).text());
    profile_of("line", &trace, &["--pid=8"])
        .warns(&["used 1 of 6", "4 (66.7%) in other processes"]);
}

#[test]
fn the_build_id_decides_before_the_name() {
    let file = profsmith_core::binary::BinaryFile::open(&profsmith_core::input::Input::file(
        fixture("line"),
    ));
    let id = file.unwrap().parse().unwrap().build_id().unwrap().to_vec();
    let trace = |path, id| recording(&[mapping(7, 1, BIAS, path, id), sample(7, 2, BIAS)]);
    profile_of("line", trace(b"/srv/renamed\0\0\0\0", &id), &[]).warns(&["used 1 of 1"]);
    profile_of("line", trace(LINE, &[0xab; 20]), &[])
        .fails(&["/srv/line (another build, with id abab"]);
}

#[test]
fn damage_is_reported_with_its_offset() {
    let file = std::fs::read(fixture("line.lbr.data")).unwrap();
    profile_of("line", &file[..1000], &[]).fails(&["trace: offset ", "truncated: a record"]);
    let pipe = recording(&[sample(7, 1, BIAS)]);
    profile_of("line", &pipe[..pipe.len() - 3], &[]).fails(&["offset 96", "truncated"]);
    profile_of("line", recording(&[record(9, 0, &[0; 8])]), &[]).fails(&["offset 88", "a sample"]);
    let text = fixture("line.lbr.txt");
    profgen(&Scratch::new(), "line", &["--perfdata", &text])
        .fails(&["line.lbr.txt: expected perf.data"]);
}
