// Renders a scene from `maps.py` on Leaflet canvas tiles: layers of an image, shapes and markers.
// Positions are world coordinates, in the unit square. Only `appendElement` inserts text.
var geodense = (() => {
  const TILE_SIZE = 256;
  // Marker positions are 32-bit fixed-point world coordinates.
  const FIXED_POINT_SCALE = 2 ** 32;
  const CLICK_RADIUS_PIXELS = 9;
  const DEFAULT_LINE_WIDTH = 1.2;
  const UNSTABLE_NOTE = "Too few cases or controls for a stable ratio.";
  // Beyond this zoom level, the error of the 1:50 million coastline would mislead.
  const MAX_LAND_ZOOM = 9;
  const LOCATOR_ZOOM = 3;
  const LOCATOR_SIZE = 150;
  const MIN_GRATICULE_PIXELS = 130;
  const LAND_STYLE = { colors: ["#c3cad1"], fillColor: "#ffffff", fillOpacity: 1 };

  async function inflateBlob(base64) {
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Response(stream).arrayBuffer();
  }

  async function decodeScene(encodedScene) {
    const blobs = await Promise.all(encodedScene.map(inflateBlob));
    const reviveArray = (_, value) =>
      value?.blob ? new window[value.type](blobs[value.blob]) : value;
    return JSON.parse(new TextDecoder().decode(blobs[0]), reviveArray);
  }

  function appendElement(tag, parent, text = "") {
    const element = document.createElement(tag);
    element.textContent = text;
    return parent.appendChild(element);
  }

  function createContext(size) {
    const canvas = Object.assign(document.createElement("canvas"), { width: size, height: size });
    return canvas.getContext("2d", { willReadFrequently: true });
  }

  // Returns the flat index of the pixel of `image` at `x`, `y`, or -1 outside it.
  // The column and row are interpolated bilinearly between the four surrounding lattice nodes.
  function findPixelIndex(image, x, y) {
    const { bounds, latticeSize, positions, columnPeriod, shape } = image;
    const cellCount = latticeSize - 1;
    const u = ((x - bounds[0] - Math.floor(x - bounds[0])) / (bounds[2] - bounds[0])) * cellCount;
    const v = ((y - bounds[1]) / (bounds[3] - bounds[1])) * cellCount;
    if (!(u < cellCount && v >= 0 && v < cellCount)) return -1;
    const cellOffset = 2 * (Math.floor(v) * latticeSize + Math.floor(u));
    let column = 0;
    let row = 0;
    for (let corner = 0; corner < 4; corner++) {
      const offset = cellOffset + 2 * ((corner & 1) + (corner >> 1) * latticeSize);
      const weight = (corner & 1 ? u % 1 : 1 - (u % 1)) * (corner >> 1 ? v % 1 : 1 - (v % 1));
      const periodCount =
        columnPeriod && Math.round((positions[offset] - positions[cellOffset]) / columnPeriod);
      column += weight * (positions[offset] - periodCount * columnPeriod);
      row += weight * positions[offset + 1];
    }
    if (columnPeriod) column -= columnPeriod * Math.floor(column / columnPeriod);
    if (!(column >= 0 && column < shape[1] && row >= 0 && row < shape[0])) return -1;
    return Math.floor(row) * shape[1] + Math.floor(column);
  }

  // Composites the color at `sourceOffset` of `source`, with `sourceAlpha`, over a pixel of `target`.
  function blendPixel(target, targetOffset, source, sourceOffset, sourceAlpha) {
    const targetAlpha = target[targetOffset + 3] * (1 - sourceAlpha / 255);
    const alpha = sourceAlpha + targetAlpha;
    for (let i = 0; i < 3; i++) {
      target[targetOffset + i] =
        (source[sourceOffset + i] * sourceAlpha + target[targetOffset + i] * targetAlpha) / alpha;
    }
    target[targetOffset + 3] = alpha;
  }

  function drawImage(context, image, tile) {
    const imageData = context.createImageData(tile.size, tile.size);
    const pixels = new Uint32Array(imageData.data.buffer);
    const palette = new Uint32Array(image.palette.buffer);
    for (let row = 0, targetIndex = 0; row < tile.size; row++) {
      const y = tile.y + (row + 0.5) / tile.scale;
      for (let column = 0; column < tile.size; column++, targetIndex++) {
        const sourceIndex = findPixelIndex(image, tile.x + (column + 0.5) / tile.scale, y);
        if (sourceIndex < 0) continue;
        pixels[targetIndex] = palette[image.colorIndices[sourceIndex]];
        if (image.opacities?.[sourceIndex] < 255) {
          const alpha = image.fadeColor[3] * (1 - image.opacities[sourceIndex] / 255);
          blendPixel(imageData.data, 4 * targetIndex, image.fadeColor, 0, alpha);
        }
      }
    }
    context.putImageData(imageData, 0, 0);
  }

  // Returns the left, top, right and bottom of each shape.
  function computeShapeBounds({ xy, pathOffsets, shapeOffsets, isPolygon }) {
    return Array.from(isPolygon, (_, shape) => {
      let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
      const stop = 2 * pathOffsets[shapeOffsets[shape + 1]];
      for (let i = 2 * pathOffsets[shapeOffsets[shape]]; i < stop; i += 2) {
        left = Math.min(left, xy[i]);
        right = Math.max(right, xy[i]);
        top = Math.min(top, xy[i + 1]);
        bottom = Math.max(bottom, xy[i + 1]);
      }
      return [left, top, right, bottom];
    });
  }

  // Sets the path of `context` to each periodic copy of a shape near `view`, and yields its index.
  function* traceShapes(context, shapes, view) {
    const { xy, pathOffsets, shapeOffsets, widths } = shapes;
    shapes.bounds ??= computeShapeBounds(shapes);
    const span = view.size / view.scale;
    for (const [shape, [left, top, right, bottom]] of shapes.bounds.entries()) {
      const width = (widths?.[shape] ?? DEFAULT_LINE_WIDTH) * view.pixelRatio;
      const margin = (width + CLICK_RADIUS_PIXELS) / view.scale;
      if (!isFinite(right - left) || bottom + margin < view.y) continue;
      const pixelSize = Math.max(right - left, bottom - top) * view.scale;
      if (top - margin > view.y + span || pixelSize < (shapes.minPixelSize ?? 0)) continue;
      for (let x = view.x + Math.ceil(left - margin - view.x - span); x < right + margin; x++) {
        context.beginPath();
        for (let path = shapeOffsets[shape]; path < shapeOffsets[shape + 1]; path++) {
          const [start, stop] = [2 * pathOffsets[path], 2 * pathOffsets[path + 1]];
          for (let i = start; i < stop; i += 2) {
            const vertex = [(xy[i] - x) * view.scale, (xy[i + 1] - view.y) * view.scale];
            if (i === start) context.moveTo(...vertex);
            else context.lineTo(...vertex);
          }
        }
        context.lineWidth = width;
        yield shape;
      }
    }
  }

  function drawShapes(context, shapes, tile) {
    context.lineJoin = context.lineCap = "round";
    for (const shape of traceShapes(context, shapes, tile)) {
      context.strokeStyle = shapes.colors[shapes.colorIndices?.[shape] ?? 0];
      if (shapes.isPolygon[shape]) {
        context.fillStyle = shapes.fillColor ?? context.strokeStyle;
        context.globalAlpha = shapes.fillOpacity;
        context.fill("evenodd");
        context.globalAlpha = 1;
      }
      context.stroke();
    }
  }

  // Returns the index of the topmost shape at `x`, `y`, or -1.
  function findShape(shapes, x, y, scale) {
    const context = createContext(1);
    let topShape = -1;
    for (const shape of traceShapes(context, shapes, { x, y, scale, size: 0, pixelRatio: 1 })) {
      if (!shapes.isPolygon[shape]) context.lineWidth += CLICK_RADIUS_PIXELS;
      const isInside = shapes.isPolygon[shape] && context.isPointInPath(0, 0, "evenodd");
      if (isInside || context.isPointInStroke(0, 0)) topShape = shape;
    }
    return topShape;
  }

  // Rasterizes a symbol once, so that `blendSprite` can copy it for each marker.
  function createSprite({ color, radius, edgeColor, isCross }, scale) {
    const halfSize = Math.ceil((radius + 0.5) * scale);
    const size = 2 * halfSize + 1;
    const context = createContext(size);
    context.setTransform(scale, 0, 0, scale, halfSize + 0.5, halfSize + 0.5);
    if (isCross) {
      for (const y of [-radius, radius]) {
        context.moveTo(-radius, y);
        context.lineTo(radius, -y);
      }
    } else context.arc(0, 0, radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: color, strokeStyle: edgeColor ?? color, lineWidth: 0.8 });
    context.fill();
    if (edgeColor || isCross) context.stroke();
    return { halfSize, data: context.getImageData(0, 0, size, size).data };
  }

  // Composites a sprite, centered on `x`, `y`, over the RGBA square `target` of side `size`.
  function blendSprite(target, size, { halfSize, data }, x, y) {
    const lastRow = Math.min(y + halfSize, size - 1);
    const lastColumn = Math.min(x + halfSize, size - 1);
    for (let row = Math.max(y - halfSize, 0); row <= lastRow; row++) {
      for (let column = Math.max(x - halfSize, 0); column <= lastColumn; column++) {
        const sourceOffset = 4 * ((row - y + halfSize) * (2 * halfSize + 1) + column - x + halfSize);
        const targetOffset = 4 * (row * size + column);
        const sourceAlpha = data[sourceOffset + 3];
        if (sourceAlpha) blendPixel(target, targetOffset, data, sourceOffset, sourceAlpha);
      }
    }
  }

  // Draws only the topmost marker on each pixel, which bounds the work per tile.
  function drawMarkers(context, { xy, symbolIndices, symbols }, tile) {
    const zoomFactor = 1 + 0.1 * Math.min(Math.max(tile.zoom - tile.initialZoom, 0), 6);
    const spriteScale = tile.pixelRatio * zoomFactor;
    const maxRadius = symbols.reduce((maximum, { radius }) => Math.max(maximum, radius), 0);
    const margin = Math.ceil((maxRadius + 0.5) * spriteScale);
    const paddedSize = tile.size + 2 * margin;
    // For each pixel, 1 + the highest symbol index, or 0 if there is no marker.
    const topSymbols = new Uint32Array(paddedSize * paddedSize);
    const pixelsPerUnit = tile.scale / FIXED_POINT_SCALE;
    const [left, top] = [tile.x, tile.y].map((edge) =>
      Math.round(edge * FIXED_POINT_SCALE - margin / pixelsPerUnit),
    );
    for (let i = 0; i < symbolIndices.length; i++) {
      const x = ((xy[2 * i] - left) >>> 0) * pixelsPerUnit; // `>>> 0` wraps x around the world.
      if (x >= paddedSize) continue;
      const y = (xy[2 * i + 1] - top) * pixelsPerUnit;
      if (y < 0 || y >= paddedSize) continue;
      const pixel = (y | 0) * paddedSize + (x | 0);
      if (topSymbols[pixel] <= symbolIndices[i]) topSymbols[pixel] = symbolIndices[i] + 1;
    }
    const pixelsBySymbol = symbols.map(() => []);
    topSymbols.forEach((symbol, pixel) => symbol && pixelsBySymbol[symbol - 1].push(pixel));
    const imageData = context.getImageData(0, 0, tile.size, tile.size);
    pixelsBySymbol.forEach((pixels, symbolIndex) => {
      const sprite = pixels.length && createSprite(symbols[symbolIndex], spriteScale);
      for (const pixel of pixels) {
        const [x, y] = [(pixel % paddedSize) - margin, Math.floor(pixel / paddedSize) - margin];
        blendSprite(imageData.data, tile.size, sprite, x, y);
      }
    });
    context.putImageData(imageData, 0, 0);
  }

  function createCanvasLayer(data, initialZoom, options) {
    const pixelRatio = Math.min(Math.ceil(window.devicePixelRatio), 2);
    const size = TILE_SIZE * pixelRatio;
    const className = data.image ? "geodense-raster" : "";
    const layer = L.gridLayer({ className, minZoom: 1, updateWhenZooming: false, ...options });
    layer.createTile = ({ x, y, z }) => {
      const context = createContext(size);
      const tileCount = 2 ** z;
      if (Math.min(x, y) < 0 || Math.max(x, y) >= tileCount) return context.canvas;
      // `x` and `y` are the top left corner, and `scale` is canvas pixels per world unit.
      const tile = { x: x / tileCount, y: y / tileCount, scale: size * tileCount, zoom: z };
      Object.assign(tile, { size, pixelRatio, initialZoom });
      if (data.image) drawImage(context, data.image, tile);
      if (data.shapes) drawShapes(context, data.shapes, tile);
      if (data.markers) drawMarkers(context, data.markers, tile);
      return context.canvas;
    };
    return layer;
  }

  // Returns the index in `candidates` of the nearest marker at `x`, `y`, or -1.
  // If `candidates` is null, all markers are searched.
  function findNearestMarker({ xy, symbols, symbolIndices }, candidates, x, y, scale) {
    const [fixedX, fixedY] = [x * FIXED_POINT_SCALE, y * FIXED_POINT_SCALE];
    const squaredRadii = symbols.map(
      ({ radius }) => ((Math.max(radius, CLICK_RADIUS_PIXELS) * FIXED_POINT_SCALE) / scale) ** 2,
    );
    let [nearestIndex, minSquaredDistance] = [-1, Infinity];
    const count = candidates ? candidates.length : xy.length / 2;
    for (let i = 0; i < count; i++) {
      const marker = candidates ? candidates[i] : i;
      const squaredDistance =
        ((xy[2 * marker] - fixedX) | 0) ** 2 + (xy[2 * marker + 1] - fixedY) ** 2;
      if (squaredDistance < Math.min(minSquaredDistance, squaredRadii[symbolIndices[marker]])) {
        [nearestIndex, minSquaredDistance] = [i, squaredDistance];
      }
    }
    return nearestIndex;
  }

  function appendRowTable(popup, heading, { columns }, row) {
    if (heading) appendElement("h2", popup, heading);
    const table = appendElement("table", popup);
    for (const { name, texts, codes } of columns) {
      if (!texts[codes[row]]) continue;
      const tableRow = appendElement("tr", table);
      appendElement("th", tableRow, name);
      appendElement("td", tableRow, texts[codes[row]]);
    }
  }

  function appendFeatureRow(popup, heading, rows, featureIndex) {
    const row = rows.indices.indexOf(featureIndex);
    if (row >= 0) appendRowTable(popup, heading, rows, row);
    else appendElement("p", popup, "Only a sample of rows fits in the page.");
  }

  function fillMarkerPopup(popup, layer, markerIndex) {
    const { markers, labels, caption, captions, rows, clusters } = layer;
    const label = labels?.[markerIndex];
    const labelText = label >= 0 ? `Cluster ${label}` : label === -1 ? "Noise" : "Moving";
    const clusterRow = clusters?.labels.indexOf(label) ?? -1;
    const symbolIndex = markers.symbolIndices[markerIndex];
    appendElement("h2", popup, captions?.[symbolIndex] ?? caption ?? labelText);
    if (clusterRow >= 0) appendRowTable(popup, "", clusters, clusterRow);
    const isMoving = label < -1;
    if (rows && !isMoving) appendFeatureRow(popup, clusterRow >= 0 && "This point", rows, markerIndex);
  }

  // Describes the feature or pixel at `x`, `y` in `popup`. Returns its anchor, or null if none.
  function fillPopup(popup, layer, x, y, scale) {
    const { markers, rows, shapes, image } = layer;
    if (markers) {
      const { xy } = markers;
      // Prefer a marker whose row is embedded in the page.
      const row = rows ? findNearestMarker(markers, rows.indices, x, y, scale) : -1;
      const index = row >= 0 ? rows.indices[row] : findNearestMarker(markers, null, x, y, scale);
      if (index >= 0) {
        fillMarkerPopup(popup, layer, index);
        const dx = ((xy[2 * index] - x * FIXED_POINT_SCALE) | 0) / FIXED_POINT_SCALE;
        return [x + dx, xy[2 * index + 1] / FIXED_POINT_SCALE];
      }
    }
    const shape = shapes?.rows ? findShape(shapes, x, y, scale) : -1;
    if (shape >= 0) {
      if (layer.caption) appendElement("h2", popup, layer.caption);
      appendFeatureRow(popup, "", shapes.rows, shape);
      return [x, y];
    }
    const pixelIndex = image ? findPixelIndex(image, x, y) : -1;
    if (pixelIndex < 0) return null;
    const exactValue = image.clipped?.values[image.clipped.indices.indexOf(pixelIndex)];
    const exactText = exactValue?.toLocaleString("en", { maximumSignificantDigits: 6 });
    const rangeText = image.texts[image.colorIndices[pixelIndex]];
    appendElement("h2", popup, exactText ? `${exactText} ${layer.colorBar.heading}` : rangeText);
    if (image.opacities?.[pixelIndex] < image.minOpacity) appendElement("p", popup, UNSTABLE_NOTE);
    return [x, y];
  }

  function appendLayerLegend(container, { legend, colorBar, notes }) {
    if (legend?.heading) appendElement("h2", container, legend.heading);
    for (const [text, color] of legend?.entries ?? []) {
      const entry = appendElement("div", container);
      appendElement("i", entry, color === "cross" ? "×" : "").style.background = color;
      appendElement("span", entry, text);
    }
    if (colorBar) {
      appendElement("h2", container, colorBar.heading);
      const gradient = appendElement("div", container);
      gradient.className = "geodense-color-bar";
      gradient.style.background = `linear-gradient(to top, ${colorBar.colors})`;
      for (const [position, text] of colorBar.ticks) {
        appendElement("span", gradient, text).style.bottom = `${100 * position}%`;
      }
    }
    for (const note of notes) appendElement("small", container, note);
  }

  // Gives each layer a `toggle` and a `legendElement`. Leaflet's own layer control is not used,
  // because it inserts names as markup.
  function createLegendControl({ title, layers }) {
    const container = L.DomUtil.create("div", "geodense-legend");
    if (title) appendElement("h1", container, (document.title = title));
    const form = appendElement("form", container);
    const rasters = layers.filter(({ image }) => image);
    const visibleRaster = rasters.find(({ isVisible }) => isVisible ?? true);
    for (const layer of [...layers.filter(({ image }) => !image).reverse(), ...rasters]) {
      const label = appendElement("label", form);
      layer.toggle = Object.assign(appendElement("input", label), {
        type: layer.image && rasters.length > 1 ? "radio" : "checkbox",
        name: "layer",
        checked: layer.image ? layer === visibleRaster : (layer.isVisible ?? true),
      });
      if (layer.color) appendElement("i", label).style.background = layer.color;
      appendElement("span", label, layer.name);
      if (layers.length === 1) label.remove();
      // The legends of rasters follow all their radio buttons, which then never move.
      layer.legendElement = appendElement("div", layer.image ? container : form);
      appendLayerLegend(layer.legendElement, layer);
      layer.legendElement.hidden = !layer.toggle.checked;
    }
    L.DomEvent.disableClickPropagation(container);
    L.DomEvent.disableScrollPropagation(container);
    return Object.assign(L.control({ position: "topright" }), { onAdd: () => container });
  }

  // Draws meridians and parallels at round intervals, labeled along the left and top edges.
  function drawGraticule(container, map) {
    const bounds = map.getBounds();
    const minStep = (360 * MIN_GRATICULE_PIXELS) / (TILE_SIZE * 2 ** map.getZoom());
    const exponent = Math.floor(Math.log10(minStep));
    const step = [1, 2, 5, 10].map((k) => k * 10 ** exponent).find((size) => size >= minStep);
    const digits = Math.max(0, Math.ceil(-Math.log10(step) - 1e-9));
    const addLines = (start, stop, hemispheres, side, getPosition) => {
      for (let i = Math.ceil(start / step); i * step < stop; i++) {
        const degrees = L.Util.wrapNum(i * step, [-180, 180], true);
        const text = `${Math.abs(degrees).toFixed(digits)}°${hemispheres[Number(degrees < 0)]}`;
        const line = appendElement("div", container, text);
        line.className = `geodense-graticule-${side}`;
        line.style[side] = `${getPosition(i * step)}px`;
      }
    };
    const toPoint = (lat, lon) => map.latLngToContainerPoint([lat, lon]);
    container.replaceChildren();
    L.DomUtil.setPosition(container, map.containerPointToLayerPoint([0, 0]));
    addLines(bounds.getWest(), bounds.getEast(), "EW", "left", (lon) => toPoint(0, lon).x);
    addLines(bounds.getSouth(), bounds.getNorth(), "NS", "top", (lat) => toPoint(lat, 0).y);
  }

  // Draws the land around the center of the view, and links to a street map of the view.
  function drawLocator(link, map, land) {
    const center = map.getCenter().wrap();
    const { x, y } = map.project(center, 0).divideBy(TILE_SIZE);
    const pixelRatio = 2;
    const [size, scale] = [LOCATOR_SIZE, TILE_SIZE * 2 ** LOCATOR_ZOOM].map((n) => n * pixelRatio);
    const context = createContext(size);
    const offset = size / scale / 2;
    drawShapes(context, land, { x: x - offset, y: y - offset, scale, size, pixelRatio });
    context.beginPath();
    context.arc(size / 2, size / 2, 4 * pixelRatio, 0, 2 * Math.PI);
    context.fillStyle = "#c0392b";
    context.fill();
    link.replaceChildren(context.canvas);
    appendElement("span", link, "Open in OpenStreetMap");
    const view = [Math.round(map.getZoom()), center.lat.toFixed(5), center.lng.toFixed(5)];
    link.href = `https://www.openstreetmap.org/#map=${view.join("/")}`;
  }

  // Shows the land or, at street scale, a graticule and a locator map. Nothing is downloaded.
  function addBaseMap(map, landShapes) {
    const land = { ...landShapes, ...LAND_STYLE };
    const landLayer = createCanvasLayer({ shapes: land }, 0, { zIndex: 1 });
    const graticule = L.DomUtil.create("div", "geodense-graticule", map.getPane("tilePane"));
    const link = L.DomUtil.create("a", "geodense-locator");
    Object.assign(link, { target: "_blank", rel: "noreferrer" });
    L.DomEvent.disableClickPropagation(link);
    Object.assign(L.control({ position: "bottomright" }), { onAdd: () => link }).addTo(map);
    map.attributionControl.addAttribution("Made with Natural Earth");
    const update = () => {
      const hasLand = map.getZoom() <= MAX_LAND_ZOOM;
      map.getContainer().classList.toggle("geodense-water", hasLand);
      map[hasLand ? "addLayer" : "removeLayer"](landLayer);
      graticule.hidden = link.hidden = hasLand;
      if (hasLand) return;
      drawGraticule(graticule, map);
      drawLocator(link, map, land);
    };
    map.on("zoomstart", () => (graticule.hidden = true));
    map.on("moveend", update);
    update();
  }

  async function showScene(map, baseLayer, encodedScene) {
    const scene = await decodeScene(encodedScene);
    const toLatLng = ([x, y]) => map.unproject([x * TILE_SIZE, y * TILE_SIZE], 0);
    map.setMinZoom(1);
    const corners = [scene.bounds.slice(0, 2), scene.bounds.slice(2)].map(toLatLng);
    const legend = createLegendControl(scene).addTo(map).getContainer();
    const rightPadding = Math.min(legend.offsetWidth + 20, map.getSize().x / 3);
    map.fitBounds(corners, { animate: false, paddingBottomRight: [rightPadding, 0] });
    baseLayer?.addTo(map);
    if (scene.land) addBaseMap(map, scene.land);
    scene.layers.forEach((layer, index) => {
      layer.canvasLayer = createCanvasLayer(layer, map.getZoom(), { zIndex: 10 + index });
    });
    const updateLayers = () => {
      for (const { toggle, canvasLayer, legendElement } of scene.layers) {
        map[toggle.checked ? "addLayer" : "removeLayer"](canvasLayer);
        legendElement.hidden = !toggle.checked;
      }
    };
    legend.addEventListener("change", updateLayers);
    updateLayers();
    map.on("click", ({ latlng }) => {
      const { x, y } = map.project(latlng, 0).divideBy(TILE_SIZE);
      const popup = L.DomUtil.create("div", "geodense-popup");
      const scale = TILE_SIZE * 2 ** map.getZoom();
      let anchor = null;
      for (const layer of scene.layers.toReversed()) {
        if (layer.toggle.checked) anchor ??= fillPopup(popup, layer, x, y, scale);
      }
      if (anchor) map.openPopup(popup, toLatLng(anchor), { maxHeight: 360, minWidth: 160 });
    });
  }

  return { showScene };
})();
