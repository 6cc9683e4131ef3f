name: lidarhd
credit: Lidar HD, surveyed and classified by IGN (France).
files:
  - name: train/south_77050_627755.laz
    path: IGNF/ign-pdal-tools/ccb4819f4c4a8070f0a93fb1e0c43023d261ed3c/test/data/classified_laz/test_data_77050_627755_LA93_IGN69.laz
    sha256: d0e1995409f93a674c76d6ee607bef9ef4921e5d8ae061ef4cb97336f5ca6990
  - name: train/south_77050_627760.laz
    path: IGNF/ign-pdal-tools/ccb4819f4c4a8070f0a93fb1e0c43023d261ed3c/test/data/test_data_77050_627760_LA93_IGN69.laz
    sha256: fa05060618157a4c4e1b2daf4eec03471c9d0621161f6864a443eeb5c4fc21e8
  - name: train/south_77055_627755.laz
    path: IGNF/ign-pdal-tools/ccb4819f4c4a8070f0a93fb1e0c43023d261ed3c/test/data/test_data_77055_627755_LA93_IGN69.laz
    sha256: 152177670d187233582f76de8bec5deaa6801eed4fea2b05cbff233f4a19fff4
  - name: train/south_77055_627760.laz
    path: IGNF/ign-pdal-tools/ccb4819f4c4a8070f0a93fb1e0c43023d261ed3c/test/data/test_data_77055_627760_LA93_IGN69.laz
    sha256: 9ec2dcda8f64288cdcf5666ed42c528980fc062a9bde00e9f2ee4942259f11f6
  - name: train/village_2818_32247.laz
    path: IGNF/coclico-data/602c9d49184e776914c1fda35c72ae25bffc5488/test1/ref/tile_splitted_2818_32247.laz
    sha256: 3f2cbab155998f0c6b7fd556a959addf9142d2e7648094ceba146e036155f110
  - name: train/village_2818_32248.laz
    path: IGNF/coclico-data/602c9d49184e776914c1fda35c72ae25bffc5488/test1/ref/tile_splitted_2818_32248.laz
    sha256: 0a2ab695bf335b97ea04471433845d6d579cfadcdaf6ad62a586c85d8818f899
  - name: val/south_77060_627760.laz
    path: IGNF/ign-pdal-tools/ccb4819f4c4a8070f0a93fb1e0c43023d261ed3c/test/data/test_data_77060_627760_LA93_IGN69.laz
    sha256: eca8f64e559a55aa05b1f7d5567253617318dc24729f3049937adad7f87a994f
  - name: val/village_2819_32247.laz
    path: IGNF/coclico-data/602c9d49184e776914c1fda35c72ae25bffc5488/test1/ref/tile_splitted_2819_32247.laz
    sha256: 81446d8146f9739c47bb4968737e3b652df9e9ae8ea65cd9839052458ab5fa74
  - name: test/south_77060_627755.laz
    path: IGNF/ign-pdal-tools/ccb4819f4c4a8070f0a93fb1e0c43023d261ed3c/test/data/test_data_77060_627755_LA93_IGN69.laz
    sha256: a9249eb7dd24be3a51c0cbce2407b04367a3659cf295c6bee38115fa29fc995a
  - name: test/village_2819_32248.laz
    path: IGNF/coclico-data/602c9d49184e776914c1fda35c72ae25bffc5488/test1/ref/tile_splitted_2819_32248.laz
    sha256: 0eaa875af6714cd08900daeefca211085be437f24764328c817924b2ca9e548d
