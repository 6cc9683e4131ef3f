"""Generated sites whose truth is known, and ways to cut one into files."""

import struct

import laspy
import numpy as np
import pyproj
import shapely

CORNER = np.array([520_000.0, 5_210_000, 0])


def write_las(path, xyz, codes=0, crs="EPSG:32632", point_format=6, unit=1.0, **fields):
    """`unit` is the file's, in metres. Whichever it is, the file holds the same millimetres."""
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.offsets, header.scales = np.floor(xyz.min(0)) / unit, [0.001 / unit] * 3
    if crs:
        header.add_crs(pyproj.CRS(crs))
    scan = laspy.LasData(header)
    scan.xyz = xyz / unit
    for name, values in {"classification": codes, **fields}.items():
        scan[name] = np.broadcast_to(values, len(xyz)).copy()
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.write(path)
    return path


def scatter(random, width, depth, density):
    return (
        random.integers([1000 * width, 1000 * depth], size=(int(width * depth * density), 2)) / 1000
    )


def hills(xy):
    return 50 + 0.02 * xy[:, 0] + np.sin(xy[:, 0] / 23) * np.cos(xy[:, 1] / 31)


def village(seed=0, size=120, density=2):
    """Points (N, 3) on a map and their classes: hills, with a house or a tree every 30 m."""
    random = np.random.default_rng(seed)
    xy = scatter(random, size, size, density)
    z, codes = hills(xy) + random.normal(0, 0.02, len(xy)), np.full(len(xy), 2)
    (column, row), (x, y) = (xy // 30).T, (xy % 30 - 15).T
    is_roof = (
        ((column + row) % 2 == 0)
        & (np.abs(0.8 * x + 0.6 * y) < 8)
        & (np.abs(0.8 * y - 0.6 * x) < 5)
    )
    z[is_roof], codes[is_roof] = hills(xy // 30 * 30 + 15)[is_roof] + 6, 6
    is_crown = ((column + row) % 2 == 1) & (np.hypot(x, y) < 5) & (random.random(len(z)) < 0.7)
    z[is_crown] += 12 - np.hypot(x, y)[is_crown] - random.exponential(1, is_crown.sum()).clip(max=5)
    codes[is_crown] = 5
    return (np.column_stack([xy, z]) + CORNER).round(3), codes


def parts(how, xyz, random):
    """For each point, the number of its file."""
    xy = xyz[:, :2] - xyz[:, :2].min(0)
    angle, width = random.uniform(0.3, 1.2), random.uniform(15, 45)
    across = xy @ [np.cos(angle), np.sin(angle)]
    if how == "boxes":
        return (xy // random.uniform(20, 60, 2) @ [100, 1]).astype(int)
    if how == "strips":
        return (across // width).astype(int)
    if how == "lines":  # which overlap by half
        return ((across + random.uniform(0, width, len(xy))) // width).astype(int)
    return np.digitize(xyz[:, 2] - hills(xyz - CORNER), [0.5, 7])  # layers


def write_parts(folder, xyz, numbers, codes=0, buffer=0, lying=False, **settings):
    """With a `buffer`, each file also has its neighbours' nearest points, marked as withheld."""
    for number in np.unique(numbers):
        own = numbers == number
        low, high = xyz[own].min(0) - buffer, xyz[own].max(0) + buffer
        extra = ~own & ((xyz > low) & (xyz < high)).all(1) & bool(buffer)
        rows = np.append(np.flatnonzero(own), np.flatnonzero(extra))
        classes = np.broadcast_to(codes, len(xyz))[rows]
        path = write_las(
            folder / f"{number}.laz", xyz[rows], classes, withheld=extra[rows], **settings
        )
        if lying:
            with path.open("r+b") as file:
                file.seek(179)
                file.write(struct.pack("<4d", *np.repeat([1e3 * number, 5.0], 2) + [1, 0, 1, 0]))
    return folder


def joined(folder, numbers, field="classification"):
    """A field of the files that `write_parts` made, in the order of the site."""
    values = np.zeros(len(numbers))
    for number in np.unique(numbers):
        own = numbers == number
        values[own] = np.asarray(laspy.read(folder / f"{number}.laz")[field])[: own.sum()]
    return values


def relief(xy, random):
    """Hills with slopes of up to about 1 in 2."""
    ways = random.normal(0, 1 / 30, (2, 5))
    return 200 + 3 * np.sin(xy @ ways + random.uniform(0, 7, 5)).sum(-1)


def outline(random, size=220):
    angles = np.sort(random.uniform(0, 2 * np.pi, 9) / 3 + np.arange(9) * 2 * np.pi / 9)
    reaches = size / 2 * random.uniform(0.35, 1, 9)
    corners = size / 2 + reaches[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return max(shapely.get_parts(shapely.Polygon(corners).buffer(0)), key=shapely.area)
