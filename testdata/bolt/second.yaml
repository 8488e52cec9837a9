---
header:
  profile-version: 1
  binary-name:     second
  binary-build-id: 17bcdeca953431015251b7b6105a55a22d2d1fb9
  profile-flags:   [ lbr ]
  profile-origin:  branch profile reader
  profile-events:  ''
  dfs-order:       false
  hash-func:       xxh3
functions:
  - name:            _start
    fid:             1
    hash:            0x59C9B49D6CEDF039
    exec:            1
    extern:          1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           12
        hash:            0xA682FF400000
        exec:            1
        calls:           [ { off: 0x1B, fid: 0, cnt: 1 } ]
  - name:            'deregister_tm_clones/1'
    fid:             2
    hash:            0xA38C9A5C6DE7DC09
    exec:            1
    nblocks:         6
    blocks:
      - bid:             0
        insns:           4
        hash:            0xB50081545B920000
        exec:            1
        succ:            [ { bid: 4, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            'register_tm_clones/1'
    fid:             3
    hash:            0xE36FC930E507810A
    exec:            1
    nblocks:         6
    blocks:
      - bid:             0
        insns:           9
        hash:            0xB500298ABD4B0000
        exec:            1
        succ:            [ { bid: 4, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            '__do_global_dtors_aux/1'
    fid:             4
    hash:            0x76AE349C9F8265AC
    exec:            1
    extern:          1
    nblocks:         7
    blocks:
      - bid:             0
        insns:           3
        hash:            0x91008E47B7B80000
        exec:            1
        succ:            [ { bid: 5, cnt: 0 }, { bid: 1, cnt: 1 } ]
      - bid:             1
        insns:           4
        hash:            0xBE821D943A19000D
        succ:            [ { bid: 3, cnt: 0 }, { bid: 2, cnt: 1 } ]
      - bid:             2
        insns:           2
        hash:            0xFA5C53A5F2CA001B
        calls:           [ { off: 0x7, fid: 23, cnt: 1 } ]
        succ:            [ { bid: 3, cnt: 1 } ]
      - bid:             3
        insns:           4
        hash:            0x20910D34690027
        calls:           [ { off: 0x0, fid: 2, cnt: 1 } ]
  - name:            'frame_dummy/1'
    fid:             5
    hash:            0x1E6F033946760F9E
    exec:            1
    extern:          1
    nblocks:         2
    blocks:
      - bid:             0
        insns:           2
        hash:            0x10789E320000
        exec:            1
        calls:           [ { off: 0x4, fid: 3, cnt: 1 } ]
  - name:            hailstone
    fid:             6
    hash:            0xF7846BF10EDF9788
    exec:            385
    nblocks:         4
    blocks:
      - bid:             0
        insns:           3
        hash:            0xC10010A1536D0000
        exec:            385
        succ:            [ { bid: 3, cnt: 1 }, { bid: 1, cnt: 384 } ]
      - bid:             1
        insns:           1
        hash:            0xC672BE8694C20008
        succ:            [ { bid: 2, cnt: 384 } ]
      - bid:             2
        insns:           10
        hash:            0xC4B1B9B129F90010
        succ:            [ { bid: 2, cnt: 19484 }, { bid: 3, cnt: 384 } ]
      - bid:             3
        insns:           1
        hash:            0xC516F5F3AF0033
  - name:            digits
    fid:             7
    hash:            0x1B51C8A50A73C852
    exec:            616
    extern:          308
    nblocks:         11
    blocks:
      - bid:             0
        insns:           3
        hash:            0x8500C7AD64840000
        exec:            616
        succ:            [ { bid: 2, cnt: 616 }, { bid: 1, cnt: 0 } ]
      - bid:             2
        insns:           3
        hash:            0xD4D011D52173001B
        succ:            [ { bid: 10, cnt: 0 }, { bid: 3, cnt: 616 } ]
      - bid:             3
        insns:           2
        hash:            0x1D5788BE64580022
        succ:            [ { bid: 6, cnt: 616 } ]
      - bid:             5
        insns:           4
        hash:            0x26A68C34A1490030
        succ:            [ { bid: 8, cnt: 616 }, { bid: 6, cnt: 2394 } ]
      - bid:             6
        insns:           9
        hash:            0xDB3C4A2DE89B003C
        succ:            [ { bid: 5, cnt: 2694 }, { bid: 7, cnt: 316 } ]
      - bid:             7
        insns:           2
        hash:            0x931DE86007B3005A
        succ:            [ { bid: 5, cnt: 316 } ]
      - bid:             8
        insns:           2
        hash:            0xCE93C27C375F0063
        succ:            [ { bid: 10, cnt: 616 }, { bid: 9, cnt: 0 } ]
      - bid:             10
        insns:           3
        hash:            0xADA73A4AA6007D
  - name:            port
    fid:             8
    hash:            0x8CE2DC1B720C8000
    exec:            384
    nblocks:         1
    blocks:
      - bid:             0
        insns:           4
        hash:            0x74F94EAB0000
        exec:            384
  - name:            helper.llvm.444
    fid:             10
    hash:            0x854DEF962B00AB79
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           5
        hash:            0xF483FF0E0000
        exec:            2000
  - name:            helper.llvm.333
    fid:             11
    hash:            0xDDC8E658FDC29379
    exec:            2000
    nblocks:         3
    blocks:
      - bid:             0
        insns:           3
        hash:            0xA8009F0B79350000
        exec:            2000
        succ:            [ { bid: 2, cnt: 602 }, { bid: 1, cnt: 1398 } ]
      - bid:             1
        insns:           7
        hash:            0x8B8AE6BDBE5D000C
        succ:            [ { bid: 2, cnt: 1398 } ]
      - bid:             2
        insns:           1
        hash:            0x1416F5F3AF0029
  - name:            _ZN2vm4fold17hfedcba9876543210E
    fid:             12
    hash:            0xD6D2868DCEEE6954
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           22
        hash:            0xFD718F510000
        exec:            2000
  - name:            digest
    fid:             13
    hash:            0x90C465446863BACC
    exec:            2000
    nblocks:         8
    blocks:
      - bid:             0
        insns:           12
        hash:            0xEB00FB25BEBC0000
        exec:            2000
        succ:            [ { bid: 6, cnt: 0 }, { bid: 1, cnt: 2000 } ]
      - bid:             1
        insns:           8
        hash:            0xBB5F720DEAE10027
        succ:            [ { bid: 4, cnt: 2000 } ]
      - bid:             3
        insns:           6
        hash:            0x1F0A833E9DCA0060
        succ:            [ { bid: 7, cnt: 2000 }, { bid: 4, cnt: 100616 } ]
      - bid:             4
        insns:           6
        hash:            0x71C39233CD9B0075
        succ:            [ { bid: 3, cnt: 68145 }, { bid: 5, cnt: 34471 } ]
      - bid:             5
        insns:           13
        hash:            0xC0BB6243750C008B
        succ:            [ { bid: 3, cnt: 34471 } ]
      - bid:             7
        insns:           13
        hash:            0xEBAEBFA4A800C2
        calls:           [ { off: 0x0, fid: 10, cnt: 2000 }, { off: 0xB, fid: 11, cnt: 2000 }, { off: 0x16, fid: 12, cnt: 2000 } ]
  - name:            forward
    fid:             14
    hash:            0xD9106E0D38923C4B
    exec:            308
    nblocks:         3
    blocks:
      - bid:             0
        insns:           2
        hash:            0x35002CBB17410000
        exec:            308
        succ:            [ { bid: 2, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            step
    fid:             15
    hash:            0x9983D50D7B2D6BEB
    exec:            2000
    nblocks:         13
    blocks:
      - bid:             0
        insns:           5
        hash:            0xE800C0C096550000
        exec:            2000
        succ:            [ { bid: 6, cnt: 0 }, { bid: 1, cnt: 2000 } ]
      - bid:             1
        insns:           5
        hash:            0x39D2C3A2DDA8000D
        succ:            [ { bid: 2, cnt: 384 }, { bid: 3, cnt: 307 }, { bid: 4, cnt: 308 }, { bid: 5, cnt: 308 }, { bid: 7, cnt: 385 }, { bid: 8, cnt: 308 }, { bid: 10, cnt: 0 } ]
      - bid:             2
        insns:           14
        hash:            0x4B26F338D741001F
        calls:           [ { off: 0x6, fid: 8, cnt: 384 } ]
        succ:            [ { bid: 11, cnt: 384 } ]
      - bid:             3
        insns:           13
        hash:            0x8C26F6BDD7410056
        calls:           [ { off: 0x2C, fid: 16, cnt: 307 } ]
        succ:            [ { bid: 9, cnt: 279 } ]
      - bid:             4
        insns:           4
        hash:            0x4B2674D3186D008C
        calls:           [ { off: 0x7, fid: 7, cnt: 308 } ]
        succ:            [ { bid: 11, cnt: 308 } ]
      - bid:             5
        insns:           12
        hash:            0x8C26831E001200A0
        calls:           [ { off: 0x27, fid: 20, cnt: 104 }, { off: 0x27, fid: 19, cnt: 204 } ]
        succ:            [ { bid: 9, cnt: 308 } ]
      - bid:             7
        insns:           14
        hash:            0x4B26AB318C6900D3
        calls:           [ { off: 0x2F, fid: 6, cnt: 385 } ]
        succ:            [ { bid: 11, cnt: 385 } ]
      - bid:             8
        insns:           2
        hash:            0x8C26539AFE42010C
        calls:           [ { off: 0x7, fid: 14, cnt: 308 } ]
        succ:            [ { bid: 9, cnt: 308 } ]
      - bid:             9
        insns:           2
        hash:            0x4B96B6BD7CDE0118
        succ:            [ { bid: 11, cnt: 895 } ]
      - bid:             11
        insns:           7
        hash:            0x136CDA2F2C012B
        calls:           [ { off: 0x5, fid: 18, cnt: 1972 } ]
      - bid:             12
        insns:           5
        hash:            0xE938B1FA0140
        calls:           [ { off: 0x8, fid: 18, cnt: 28 }, { off: 0x10, fid: 26, cnt: 28 } ]
  - name:            '_ZL14checked_dividell/1'
    fid:             16
    hash:            0x107BC1CE521E9853
    exec:            307
    nblocks:         5
    blocks:
      - bid:             0
        insns:           2
        hash:            0xC800C49717410000
        exec:            307
        succ:            [ { bid: 4, cnt: 28 }, { bid: 1, cnt: 279 } ]
      - bid:             1
        insns:           4
        hash:            0x45734B6489880005
        succ:            [ { bid: 3, cnt: 279 }, { bid: 2, cnt: 0 } ]
      - bid:             3
        insns:           4
        hash:            0x69F5DE8AF7001A
      - bid:             4
        insns:           8
        hash:            0x73A2F1133D0021
        calls:           [ { off: 0x6, fid: 27, cnt: 28 }, { off: 0x1D, fid: 28, cnt: 28 } ]
  - name:            main
    fid:             17
    hash:            0x9F17BCAAC0BF7E32
    exec:            1
    extern:          1
    nblocks:         9
    blocks:
      - bid:             0
        insns:           10
        hash:            0xA900EFBF97050000
        exec:            1
        succ:            [ { bid: 2, cnt: 1 }, { bid: 1, cnt: 0 } ]
      - bid:             2
        insns:           7
        hash:            0xA2A46CDB950040
        succ:            [ { bid: 3, cnt: 1 } ]
      - bid:             3
        insns:           27
        hash:            0x731D5BE79C480070
        calls:           [ { off: 0x51, fid: 15, cnt: 2000 } ]
        succ:            [ { bid: 4, cnt: 1972 } ]
      - bid:             4
        insns:           13
        hash:            0xA760D59DD3B500D1
        calls:           [ { off: 0x3, fid: 13, cnt: 2000 } ]
        succ:            [ { bid: 3, cnt: 1999 }, { bid: 7, cnt: 1 } ]
      - bid:             5
        insns:           3
        hash:            0xF4002122419500FE
        succ:            [ { bid: 8, cnt: 0 }, { bid: 6, cnt: 28 } ]
      - bid:             6
        insns:           5
        hash:            0x738C1ACD83460106
        calls:           [ { off: 0x0, fid: 30, cnt: 28 }, { off: 0xC, fid: 31, cnt: 28 } ]
        succ:            [ { bid: 4, cnt: 28 } ]
      - bid:             7
        insns:           14
        hash:            0x641655801E0119
        calls:           [ { off: 0x10, fid: 25, cnt: 1 } ]
  - name:            _ZN5GuardD2Ev
    fid:             18
    hash:            0x533D2A517109CD
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           2
        hash:            0xFF3A78100000
        exec:            2000
  - name:            _ZNK6Square4areaEl
    fid:             19
    hash:            0x6602A4F6CF2D4ECE
    exec:            204
    nblocks:         1
    blocks:
      - bid:             0
        insns:           3
        hash:            0x401ED5670000
        exec:            204
  - name:            _ZNK4Ring4areaEl
    fid:             20
    hash:            0x58C16F8BEA248C69
    exec:            104
    nblocks:         3
    blocks:
      - bid:             0
        insns:           2
        hash:            0x420068FC375F0000
        exec:            104
        succ:            [ { bid: 2, cnt: 69 }, { bid: 1, cnt: 35 } ]
      - bid:             1
        insns:           4
        hash:            0x53C4EE407D0006
      - bid:             2
        insns:           2
        hash:            0x53AF19A0620013
  - name:            '_init/1'
    fid:             21
    hash:            0xA4597C63995DE6B7
    exec:            1
    extern:          1
    nblocks:         3
    blocks:
      - bid:             0
        insns:           4
        hash:            0xFB00691749530000
        exec:            1
        succ:            [ { bid: 2, cnt: 1 }, { bid: 1, cnt: 0 } ]
      - bid:             2
        insns:           2
        hash:            0x27E309B7820012
  - name:            '_fini/1'
    fid:             22
    hash:            0x102897F13B3D1D18
    exec:            1
    extern:          1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           3
        hash:            0x9E4A4B800000
        exec:            1
...
