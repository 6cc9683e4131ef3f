name: airborne
credit: Lidar HD, by IGN (France); AHN (the Netherlands); and the National Land Survey of Finland. See the model card.
# Each is stored as one LAZ, so it is checked by its number of points in each class.
# `without` lists the codes of points that were pasted in and never measured, which are left out.
files:
  - name: train/fr_paris_bigroof.laz
    parts:
      - DanQue69/LEGO_Master/bf6409d2d01f5942419e3b203f989877fa64e792/data/exemple.laz
    classes: {1: 45892, 2: 219939, 3: 2706, 4: 9452, 5: 115612, 6: 200448, 65: 325}
  - name: train/fr_0623_6857.laz
    parts:
      - smandine/Potree_demo/dafce2b9bf4dfe757a6748f75634701407a9ae31/cloud.laz
    classes: {1: 23246, 2: 193815, 3: 1010, 4: 2029, 5: 91214, 6: 26716, 65: 17}
  - name: train/fr_0870_6618.laz
    parts:
      - IGNF/myria3d/081974d4cb41eb776049e360fff79d1d1de725f5/tests/files/870000_6618000.subset.50mx100m.las
    classes: {1: 29593, 2: 34316, 6: 6931}
  - name: train/fr_0792_6272.laz
    parts:
      - IGNF/pacasam/35040683ac13b2b4df1af8e7b3340a32284a1c13/tests/data/laz/792000_6272000-50mx100m-left.laz
      - IGNF/pacasam/35040683ac13b2b4df1af8e7b3340a32284a1c13/tests/data/laz/792000_6272000-50mx100m-right.laz
    classes: {1: 7777, 2: 11712, 6: 8328}
  - name: train/fr_0292_6833_sparse.laz
    parts:
      - IGNF/ign-pdal-tools/e632b4ba4a8e500985b7236b47d3271d7b011d18/test/data/decimated_laz/test_semis_2023_0292_6833_LA93_IGN69_extra_dims.laz
    classes: {1: 11861, 2: 152678, 3: 3124, 4: 5962, 5: 71684, 6: 43278, 17: 267, 64: 47, 66: 12, 67: 142}
  - name: train/fr_0382_6565_sparse.laz
    parts:
      - IGNF/ign-pdal-tools/a66d42eff8e8f4c9581f00fa9d9794eb289b5bde/test/data/decimated_laz/test_semis_2021_0382_6565_LA93_IGN69.laz
    classes: {1: 10008, 2: 133605, 3: 3212, 4: 7558, 5: 48600, 6: 53167, 9: 1, 17: 25, 65: 106, 67: 7}
  - name: train/fr_0299_6802_sparse.laz
    parts:
      - IGNF/las-digital-models/2a867e6585b1264161074a4ae512abd0db5bb00c/test/data/bridge/pointcloud/test_semis_2023_0299_6802_LA93_IGN69.laz
      - IGNF/las-digital-models/2a867e6585b1264161074a4ae512abd0db5bb00c/test/data/bridge/pointcloud/test_semis_2023_0300_6802_LA93_IGN69.laz
    classes: {1: 4582, 2: 398250, 3: 10019, 4: 9654, 5: 81807, 6: 14712, 17: 209, 66: 7, 67: 52}
  - name: train/fr_0484_6632_field.laz
    parts:
      - IGNF/ign-pdal-tools/fe35c9d5898ba9d63166f620b33986d91e1f6542/test/data/las_with_several_extra_byte_bloc.laz
    classes: {1: 3262, 2: 683023, 3: 960, 4: 873, 5: 9003, 6: 590, 65: 10}
  - name: train/nl_biesbosch.laz
    parts:
      - khalhoz/geo1101-ahn3-GF-and-Interpolation/4f9018dc41716a30a5a900218733414ba363e353/Classification_F1_score/AHN/Biesbosch_AHN.las
    classes: {1: 38726, 2: 11055, 9: 4234}
  - name: train/nl_amsterdam_2386.laz
    parts:
      - Amsterdam-AI-Team/Urban_PointCloud_Processing/d6d31a3e8f1d060366d2e64569f9455473859314/datasets/ahn/ahn_2386_9702.laz
    classes: {1: 4876, 2: 26668, 6: 11992}
  - name: train/nl_amsterdam_2397.laz
    parts:
      - Amsterdam-AI-Team/Urban_PointCloud_Processing/29a5593aea857bbbbf186dc83a335307fdc1b799/datasets/ahn/ahn_2397_9705.laz
    classes: {1: 8931, 2: 20725, 6: 15689}
  - name: train/nl_amsterdam_2463.laz
    parts:
      - Amsterdam-AI-Team/Tree_Detection_in_Aerial_Point_Clouds/846e68bd0d18456ed83831b463a2a15b6ca27bd0/datasets/ahn_2463_9714.laz
    classes: {1: 37263, 2: 36279, 6: 30723}
  - name: train/nl_amsterdam_2496.laz
    parts:
      - Amsterdam-AI-Team/Tree_Detection_in_Aerial_Point_Clouds/b788a6e095d66dbb9998c7246770f7c57eb78378/data/ahn4/ahn_2496_9727.laz
    classes: {1: 29360, 2: 69241, 6: 57877}
  - name: train/nl_amsterdam_canal.laz
    parts:
      - khalhoz/geo1101-ahn3-GF-and-Interpolation/4f9018dc41716a30a5a900218733414ba363e353/Classification_F1_score/AHN/Amsterdam_AHN.las
    classes: {1: 9689, 2: 9120, 6: 5929, 9: 1}
  - name: train/nl_corridor_07CZ2_14.laz
    parts:
      - hankersyan/AHN_transmission_corridor/1655d3e86e183e74a662c5b48aa31cf87176505b/data/07CZ2_14.laz
    without: [5, 26]
    classes: {1: 39989, 2: 520017, 9: 122087, 14: 16312, 15: 1229}
  - name: train/nl_corridor_12DN1_11.laz
    parts:
      - hankersyan/AHN_transmission_corridor/2892d9280ed08ebf0d516e87abb08fe9a62f6bf5/data/12DN1_11.laz
    without: [5, 26]
    classes: {1: 27236, 2: 1006998, 9: 6092, 14: 16757}
  - name: train/nl_water_bridge.laz
    parts:
      - eEcoLiDAR/laserchicken/caf3aa2226f896d832012d94055c78abfa594e95/testdata/AHN3.laz
    classes: {1: 4434, 2: 48804, 9: 175418, 26: 32151}
  - name: train/nl_41CZ2_stream.laz
    parts:
      - eEcoLiDAR/Laserfarm/12b81833e61ab2199ad1ce8c4f4b17db6f5554dc/testdata/C_41CZ2_3_valid.LAZ
    classes: {1: 68699, 2: 571873, 6: 2047, 9: 736}
  - name: train/fr_0726_6764_bridge.laz
    parts:
      - IGNF/pdal-ign-plugin/59c36bd2b43cf09be672649356da442332ef96a3/test/data/mnx/input/pont.laz
    without: [66]
    classes: {1: 4508, 2: 105034, 3: 11722, 4: 14753, 5: 77555, 9: 24, 17: 10542, 65: 1419, 67: 19}
  - name: train/fi_otaniemi.laz
    parts:
      - csc-training/geocomputing/95979cb5a008c9a0d3f9aecb4b47260587dc7c05/pdal/output.laz
    classes: {1: 33137, 2: 56702, 3: 23672, 7: 1, 10: 92}
