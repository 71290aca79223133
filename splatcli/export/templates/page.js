const status = document.querySelector("#status");
const settings = JSON.parse(document.querySelector("#settings").textContent);
const BLUR = 0.3; // square pixels, which training added to each splat

async function start() {
  const names = ["three", "@sparkjsdev/spark", "three/addons/controls/OrbitControls.js", "three/addons/postprocessing/Pass.js"];
  const [THREE, Spark, { OrbitControls }, { FullScreenQuad }] = await Promise.all(names.map((name) => import(name)));
  const canvas = document.querySelector("canvas");
  const renderer = new THREE.WebGLRenderer({ canvas });
  const scene = new THREE.Scene();
  const camera = new THREE.PerspectiveCamera(50, 1, settings.near, 1e7 * settings.near);
  let view, controls, isStale = true;
  const redraw = () => (isStale = true);

  // Spark's defaults suit antialiased splats, and save time by sorting, cutting and rounding otherwise than training.
  const spark = new Spark.SparkRenderer({
    renderer,
    onDirty: redraw,
    blurAmount: settings.antialiased ? BLUR : 0,
    sortRadial: false,
    maxStdDev: 3.3,
    clipXY: 4,
    maxPixelRadius: 8192,
    minAlpha: 1 / 255,
    accumExtSplats: true,
    enableLod: false,
  });
  const encoded = await fetch("data:;base64," + document.querySelector("#splat").textContent);
  const splat = new Spark.SplatMesh({ fileBytes: await encoded.arrayBuffer(), fileType: "spz", extSplats: true });
  await splat.initialized;
  scene.add(spark, splat);

  // Eight bits would round away the many faint splats. The colours are blended as they are stored, as in training.
  const blended = new THREE.WebGLRenderTarget(1, 1, { type: THREE.HalfFloatType, depthBuffer: false });
  THREE.ColorManagement.workingColorSpace = THREE.SRGBColorSpace;
  const copy = new FullScreenQuad(new THREE.ShaderMaterial({
    uniforms: { picture: { value: blended.texture } },
    vertexShader: "void main() { gl_Position = vec4(position.xy, 0., 1.); }",
    fragmentShader: `uniform sampler2D picture;
      void main() { gl_FragColor = vec4(texelFetch(picture, ivec2(gl_FragCoord), 0).rgb, 1.); }`,
  }));
  renderer.setClearColor(new THREE.Color(...settings.background));

  function fit() {
    const ratio = Math.min(devicePixelRatio, 2);
    const [width, height] = [innerWidth, innerHeight].map((side) => Math.max(Math.round(ratio * side), 1));
    renderer.setSize(width, height, false);
    blended.setSize(width, height);
    // The window shows as much as the photo, whatever its shape.
    camera.aspect = width / height;
    const tangent = Math.sqrt((view.tangents[0] * view.tangents[1]) / camera.aspect);
    camera.fov = THREE.MathUtils.radToDeg(2 * Math.atan(tangent));
    camera.updateProjectionMatrix();
    // On a screen that is finer than the photos, thin splats would leave gaps without their whole blur.
    const finer = Math.max(height / (2 * tangent) / view.focal, 1);
    spark.preBlurAmount = settings.antialiased ? 0 : BLUR * finer ** 2;
    redraw();
  }

  function show(wanted) {
    view = wanted;
    const turn = new THREE.Quaternion(...view.quaternion);
    const back = new THREE.Vector3(0, 0, 1).applyQuaternion(turn);
    camera.position.set(...view.position);
    // An orbit about the vertical would spin a camera that looks straight down.
    camera.up.set(0, 1, 0);
    if (Math.abs(back.y) > 0.95) camera.up.applyQuaternion(turn);
    controls?.dispose();
    controls = new OrbitControls(camera, canvas);
    controls.target.copy(camera.position).addScaledVector(back, -view.distance);
    Object.assign(controls, { rotateSpeed: 0.5, minDistance: view.distance / 50, maxDistance: 6 * view.distance });
    controls.update();
    controls.addEventListener("change", redraw);
    for (const [number, button] of buttons.entries()) button.ariaPressed = settings.views[number] === view;
    fit();
  }

  const buttons = settings.views.map((one, number) => {
    const button = document.querySelector("nav").appendChild(document.createElement("button"));
    return Object.assign(button, { textContent: number + 1, ariaLabel: `View ${number + 1}`, onclick: () => show(one) });
  });
  addEventListener("resize", fit);
  show(settings.views[0]);

  function draw() {
    isStale = false;
    renderer.setRenderTarget(blended);
    renderer.render(scene, camera);
    renderer.setRenderTarget(null);
    copy.render(renderer);
  }
  await spark.update({ scene, camera });
  draw();
  renderer.setAnimationLoop(() => isStale && draw());
  status.hidden = true;
  window.viewer = { scene, camera, spark, show, draw };
}

start().catch((error) => {
  status.textContent = `The splat cannot be shown. This page needs WebGL 2, and the internet for its viewer. (${error.message})`;
});
