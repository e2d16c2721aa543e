//! HDR to ordinary pictures, with reference white (203 cd/m², ITU-R BT.2408) near the top of the range.

use ffmpeg_next::color::TransferCharacteristic as Transfer;

const STEPS: usize = 4096;
/// Light up to this share of reference white is kept as it is; all above is eased into what room is left.
const KNEE: f32 = 0.7;
/// Linear BT.2020 to linear BT.709, from ITU-R BT.2407.
const GAMUT: [[f32; 3]; 3] = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]];

pub struct ToneMap {
    pub transfer: Transfer,
    to_light: Vec<f32>,
    /// Indexed by the square root of light, so that shadows get enough steps.
    to_level: Vec<u8>,
}

impl ToneMap {
    pub fn is_needed_for(transfer: Transfer) -> bool {
        matches!(transfer, Transfer::SMPTE2084 | Transfer::ARIB_STD_B67)
    }

    pub fn new(transfer: Transfer) -> Self {
        let steps = || (0..STEPS).map(|step| step as f32 / (STEPS - 1) as f32);
        let to_light = if transfer == Transfer::SMPTE2084 { pq_light } else { hlg_light };
        let to_level = steps().map(|root| (root.powf(2.0 / 2.4) * 255.0).round() as u8).collect();
        Self { transfer, to_light: steps().map(to_light).collect(), to_level }
    }

    /// From RGB with 16 little-endian bits a channel to RGB with 8.
    pub fn apply(&self, deep: &[u8]) -> Vec<u8> {
        let pixel = |bytes: &[u8; 6]| {
            let wide =
                [0, 2, 4].map(|at| self.to_light[usize::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]) >> 4)]);
            let light = GAMUT.map(|row| (row[0] * wide[0] + row[1] * wide[1] + row[2] * wide[2]).max(0.0));
            light.map(|light| self.to_level[(eased(light).sqrt() * (STEPS - 1) as f32) as usize])
        };
        deep.as_chunks().0.iter().map(pixel).collect::<Vec<[u8; 3]>>().into_flattened()
    }
}

/// Into 0 to 1. Easing each channel by itself turns the brightest colours towards white, as film does.
fn eased(light: f32) -> f32 {
    let (over, room) = (light - KNEE, 1.0 - KNEE);
    if over > 0.0 { KNEE + room * over / (over + room) } else { light }
}

/// SMPTE ST 2084.
fn pq_light(signal: f32) -> f32 {
    let power = signal.powf(1.0 / 78.84375);
    ((power - 0.8359375).max(0.0) / (18.851_563 - 18.6875 * power)).powf(1.0 / 0.159_301_76) * 10_000.0 / 203.0
}

/// ITU-R BT.2100, on a display of 1000 cd/m².
fn hlg_light(signal: f32) -> f32 {
    let scene = if signal <= 0.5 {
        signal * signal / 3.0
    } else {
        (((signal - 0.559_910_7) / 0.178_832_77).exp() + 0.284_668_92) / 12.0
    };
    scene.powf(1.2) * 1000.0 / 203.0
}
